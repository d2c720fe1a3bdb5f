// What a config.json says of a mixture of experts, and of the families that have one.
#pragma once

#include "convert/config_file.h"
#include "convert/source_model.h"

namespace rung {

/// Does nothing for a dense family. The model's sizes must have been read.
void read_expert_settings(const ConfigFile& config, SourceModel& model);

}  // namespace rung
