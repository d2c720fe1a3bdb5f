#include "api/openai_request.h"

#include <charconv>
#include <cmath>
#include <limits>

#include <nlohmann/json.hpp>

#include "api/fields.h"
#include "api/openai_format.h"
#include "api/openai_messages.h"
#include "api/openai_reply.h"
#include "config/config.h"

namespace rung {
namespace {

constexpr int kMaxInteger = std::numeric_limits<int>::max();
constexpr std::size_t kMaxPrompts = 2048;
constexpr int kMaxChoices = 128;
constexpr int kMaxTopLogprobs = 20;
constexpr std::size_t kMaxStops = 64;
constexpr std::size_t kMaxStopBytes = 1024;
/// OpenAI's default for text completions. A raw prompt has no turn to end.
constexpr int kDefaultCompletionTokens = 16;

void refuse_missing_features(Fields& fields) {
  fields.refuse_if_used({"functions"}, "the retired form of `tools`");
  fields.refuse_if_used({"web_search_options"}, "web search");
  fields.refuse_if_used({"audio"}, "audio");
  fields.refuse_if_used({"moderation"}, "moderation");
  fields.refuse_if_used({"suffix"}, "filling in the middle");
  const std::optional<Field> choice = fields.find("function_call");
  if (choice && choice->json() != "none" && choice->json() != "auto") {
    choice->refuse_feature("the retired form of `tool_choice`");
  }
  const std::optional<Field> modalities = fields.find("modalities");
  if (modalities && modalities->json() != OrderedJson::array({"text"})) {
    modalities->refuse_feature("output other than text");
  }
}

// Sampling and the other parameters that both routes share.

std::uint64_t read_seed(const Field& field) {
  const OrderedJson& value = field.json();
  if (value.is_number_integer()) {
    return value.get<std::uint64_t>();  // a negative one wraps
  }
  constexpr double kLargestExact = 0x1p53;
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (!(std::abs(number) <= kLargestExact) || number != std::trunc(number)) {
    field.fail_expecting("a whole number of up to 64 bits");
  }
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(number));
}

std::vector<std::pair<Token, float>> read_logit_bias(const Field& field) {
  if (!field.json().is_object()) {
    field.fail_expecting("an object from token ids to numbers");
  }
  std::vector<std::pair<Token, float>> biases;
  for (const auto& [key, value] : field.json().get_ref<const OrderedJson::object_t&>()) {
    Token token = 0;
    const auto parsed = std::from_chars(key.data(), key.data() + key.size(), token);
    if (parsed.ec != std::errc() || parsed.ptr != key.data() + key.size() || token < 0) {
      field.refuse(ErrorKind::kInvalidRequest,
                   fmt::format("has the key \"{}\", which is not a token id. `rung tokenize` "
                               "gives the ids of a text.",
                               excerpt(key)));
    }
    biases.emplace_back(token, Field(value, field.path()).as_number(-100, 100));
  }
  return biases;
}

Sampling read_sampling(Fields& fields, IgnoredFields& ignored) {
  Sampling sampling;
  sampling.temperature = fields.find_number("temperature", 0, 2);
  sampling.top_p = fields.find_number("top_p", 0, 1);
  sampling.min_p = fields.find_number("min_p", 0, 1);
  sampling.presence_penalty = fields.find_number("presence_penalty", -2, 2).value_or(0);
  sampling.frequency_penalty = fields.find_number("frequency_penalty", -2, 2).value_or(0);
  // vLLM turns top_k off with -1, and llama.cpp with 0.
  if (const std::optional<int> top_k = fields.find_integer("top_k", -1, kMaxInteger)) {
    sampling.top_k = std::max(*top_k, 0);
  }
  if (const auto penalty = fields.find_either("repetition_penalty", "repeat_penalty", ignored)) {
    sampling.repetition_penalty = penalty->as_number(0.01F, 10);
  }
  if (const std::optional<Field> seed = fields.find("seed")) {
    sampling.seed = read_seed(*seed);
  }
  if (const std::optional<Field> bias = fields.find("logit_bias")) {
    sampling.logit_bias = read_logit_bias(*bias);
  }
  return sampling;
}

std::vector<std::string> read_stops(const Field& field, IgnoredFields& ignored) {
  std::vector<std::string> stops;
  const auto add = [&](const Field& stop) {
    if (stop.as_string().size() > kMaxStopBytes) {
      stop.fail_expecting(fmt::format("at most {} bytes long", kMaxStopBytes));
    }
    if (stop.as_string().empty()) {
      ignored.add(stop.path());
    } else {
      stops.push_back(stop.as_string());
    }
  };
  if (field.json().is_string()) {
    add(field);
  } else if (field.json().is_array()) {
    for (std::size_t index = 0; index < field.count_items(kMaxStops); ++index) {
      add(field.item(index));
    }
  } else {
    field.fail_expecting("a string or a list of strings");
  }
  return stops;
}

/// Fills in the call, and returns what its reply needs to know.
OpenAiReplyOptions read_shared_fields(Fields& fields, int fewest_tokens, Call& call,
                                      IgnoredFields& ignored) {
  refuse_missing_features(fields);
  Request& request = call.request;
  if (const std::optional<Field> model = fields.find("model")) {
    request.model = model->as_string();
  }
  request.sampling = read_sampling(fields, ignored);
  request.format = read_output_format(fields, ignored);
  request.tools = read_tools(fields, ignored);
  request.tool_choice = read_tool_choice(fields, ignored);
  request.choices = fields.find_integer("n", 1, kMaxChoices).value_or(1);
  if (const auto limit = fields.find_either("max_completion_tokens", "max_tokens", ignored)) {
    request.max_tokens = limit->as_integer(fewest_tokens, kMaxInteger);
  }
  if (const std::optional<Field> stop = fields.find("stop")) {
    request.stop = read_stops(*stop, ignored);
  }

  OpenAiReplyOptions reply = {.model = request.model == kAutoModel ? "" : request.model,
                              .choices_per_prompt = request.choices};
  call.is_streamed = fields.find_bool("stream").value_or(false);
  if (const auto options = call.is_streamed ? fields.find("stream_options") : std::nullopt) {
    Fields members(*options);
    reply.include_usage = members.find_bool("include_usage").value_or(false);
    members.ignore_unread(ignored);
  }
  return reply;
}

// Chat.

std::optional<int> read_chat_logprobs(Fields& fields) {
  const std::optional<Field> top = fields.find("top_logprobs");
  const int alternatives = top ? top->as_integer(0, kMaxTopLogprobs) : 0;
  if (fields.find_bool("logprobs").value_or(false)) {
    return alternatives;
  }
  if (alternatives > 0) {
    top->refuse(ErrorKind::kInvalidRequest, "needs `logprobs` to be true");
  }
  return std::nullopt;
}

// Text completions.

Prompt read_prompt(const Field& field) {
  if (field.json().is_string()) {
    return field.as_string();
  }
  if (!field.json().is_array() || field.json().empty()) {
    field.fail_expecting("a string or a list of token ids");
  }
  std::vector<Token> tokens(field.json().size());
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    tokens[index] = field.item(index).as_integer(0, kMaxInteger);
  }
  return tokens;
}

std::vector<Prompt> read_prompts(const Field& field) {
  const OrderedJson& value = field.json();
  std::vector<Prompt> prompts;
  if (!value.is_array() || value.empty() || value.front().is_number()) {
    prompts.push_back(read_prompt(field));
    return prompts;
  }
  for (std::size_t index = 0; index < field.count_items(kMaxPrompts); ++index) {
    prompts.push_back(read_prompt(field.item(index)));
  }
  return prompts;
}

std::vector<std::string> read_echoes(Fields& fields, const std::vector<Prompt>& prompts,
                                     bool has_logprobs) {
  std::vector<std::string> echoes;
  const std::optional<Field> echo = fields.find("echo");
  if (!echo || !echo->as_bool()) {
    return echoes;
  }
  if (has_logprobs) {
    echo->refuse_feature("the `logprobs` of the prompt");
  }
  for (const Prompt& prompt : prompts) {
    const auto* text = std::get_if<std::string>(&prompt);
    if (text == nullptr) {
      echo->refuse_feature("the text of a prompt of token ids");
    }
    echoes.push_back(*text);
  }
  return echoes;
}

}  // namespace

Call decode_chat_call(std::string_view body) {
  const OrderedJson json = parse_request_body(body);
  Fields fields(Field(json, ""));
  IgnoredFields ignored;
  Call call;
  OpenAiReplyOptions reply = read_shared_fields(fields, /*fewest_tokens=*/1, call, ignored);
  call.request.prompt = read_messages(fields.require("messages"), ignored);
  call.request.reasoning = read_reasoning(fields, ignored);
  call.request.top_logprobs = read_chat_logprobs(fields);
  reply.has_logprobs = call.request.top_logprobs.has_value();

  fields.ignore_unread(ignored);
  call.request.ignored = ignored.names();
  call.encoder = make_chat_encoder(std::move(reply));
  return call;
}

Call decode_completion_call(std::string_view body) {
  const OrderedJson json = parse_request_body(body);
  Fields fields(Field(json, ""));
  IgnoredFields ignored;
  Call call;
  std::vector<Prompt> prompts = read_prompts(fields.require("prompt"));
  call.request.top_logprobs = fields.find_integer("logprobs", 0, kMaxTopLogprobs);
  const bool has_logprobs = call.request.top_logprobs.has_value();
  std::vector<std::string> echoes = read_echoes(fields, prompts, has_logprobs);

  OpenAiReplyOptions reply = read_shared_fields(fields, /*fewest_tokens=*/0, call, ignored);
  reply.prompts = static_cast<int>(prompts.size());
  reply.has_logprobs = has_logprobs;
  reply.echoes = std::move(echoes);
  call.request.max_tokens = call.request.max_tokens.value_or(kDefaultCompletionTokens);
  const std::optional<Field> best_of = fields.find("best_of");
  if (best_of && best_of->as_integer(1, kMaxInteger) > call.request.choices) {
    best_of->refuse_feature("the best of more answers than `n`");
  }
  call.request.prompt = std::move(prompts.front());
  prompts.erase(prompts.begin());
  call.further_prompts = std::move(prompts);

  fields.ignore_unread(ignored);
  call.request.ignored = ignored.names();
  call.encoder = make_completion_encoder(std::move(reply));
  return call;
}

}  // namespace rung
