#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace agentjail {

struct ModelUsage {
  std::string model;

  // As the provider counts them: input_tokens, output_tokens, cache_read_tokens,
  // cache_write_tokens and reasoning_tokens.
  std::map<std::string, long long> tokens;

  // What the model answered: the start of its text, and the tools that it called. An agent gives
  // its hook the same IDs.
  std::string text;
  std::vector<std::string> call_ids;
  std::vector<std::string> tools;
};

// Reads a call to Anthropic's Messages, OpenAI's Responses or Chat Completions, or Gemini,
// streamed or not. What is missing or malformed is left out.
ModelUsage ReadModelUsage(std::string_view path, std::string_view request,
                          std::string_view response);

}  // namespace agentjail
