#pragma once

#include <map>
#include <string>
#include <string_view>

namespace agentjail {

struct ModelUsage {
  std::string model;

  // As the provider counts them: input_tokens, output_tokens, cache_read_tokens,
  // cache_write_tokens and reasoning_tokens.
  std::map<std::string, long long> tokens;
};

// Reads a call to Anthropic's Messages, OpenAI's Responses or Chat Completions, or Gemini,
// streamed or not. What is missing or malformed is left out.
ModelUsage ReadModelUsage(std::string_view path, std::string_view request,
                          std::string_view response);

}  // namespace agentjail
