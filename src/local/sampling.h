// Fills in and checks a request's sampling settings.
#pragma once

#include "base/metadata.h"
#include "chat/request.h"
#include "engine/sampler.h"

namespace rung {

/// The model's `general.sampling.*` keys, and rung's own defaults for the rest. A value that is
/// out of range is skipped with a warning.
SamplerOptions read_sampling_defaults(const Metadata& metadata);

/// A request with no seed gets a random one. Throws kInvalidRequest, naming the parameter.
SamplerOptions resolve_sampling(const Sampling& wanted, const SamplerOptions& defaults,
                                int vocabulary_size);

}  // namespace rung
