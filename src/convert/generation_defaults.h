// Carries a model's sampling defaults and end tokens over to GGUF keys.
#pragma once

#include "base/metadata.h"
#include "convert/config_file.h"

namespace rung {

/// Sets `general.sampling.*` and `rung.end_token_ids` from generation_config.json. `config` is
/// config.json, whose end tokens count if the other file names none.
void import_generation_defaults(const ConfigFile& generation, const ConfigFile& config,
                                int vocabulary_size, Metadata& metadata);

}  // namespace rung
