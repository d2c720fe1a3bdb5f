// How this process loads its models.
#pragma once

#include "model/model.h"

namespace rung {

/// What is learned of a model's routing is kept in the store, if there is a home folder for one.
ModelOptions local_model_options(bool quantise_kv);

}  // namespace rung
