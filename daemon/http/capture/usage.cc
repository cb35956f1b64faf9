#include "daemon/http/capture/usage.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace agentjail {
namespace {

constexpr size_t kLongestModelName = 200;
constexpr size_t kDeepestJson = 256;
constexpr size_t kLongestReplyText = 16 << 10;
constexpr size_t kMostToolCalls = 100;
constexpr size_t kLongestCallId = 128;

// Where the APIs put the model and the usage, beneath the top of a reply or an event.
constexpr std::string_view kEnvelopes[] = {"/message", "/response"};

constexpr std::pair<std::string_view, const char*> kTokenCounts[] = {
    {"/usage/input_tokens", "input_tokens"},
    {"/usage/prompt_tokens", "input_tokens"},
    {"/usageMetadata/promptTokenCount", "input_tokens"},
    {"/usage/output_tokens", "output_tokens"},
    {"/usage/completion_tokens", "output_tokens"},
    {"/usageMetadata/candidatesTokenCount", "output_tokens"},
    {"/usage/cache_read_input_tokens", "cache_read_tokens"},
    {"/usage/input_tokens_details/cached_tokens", "cache_read_tokens"},
    {"/usage/prompt_tokens_details/cached_tokens", "cache_read_tokens"},
    {"/usageMetadata/cachedContentTokenCount", "cache_read_tokens"},
    {"/usage/cache_creation_input_tokens", "cache_write_tokens"},
    {"/usage/output_tokens_details/reasoning_tokens", "reasoning_tokens"},
    {"/usage/completion_tokens_details/reasoning_tokens", "reasoning_tokens"},
    {"/usageMetadata/thoughtsTokenCount", "reasoning_tokens"}};

constexpr std::string_view kCallIdFields[] = {"/content/id",
                                              "/content_block/id",
                                              "/output/call_id",
                                              "/item/call_id",
                                              "/choices/message/tool_calls/id",
                                              "/choices/delta/tool_calls/id",
                                              "/candidates/content/parts/functionCall/id"};
constexpr std::string_view kToolNameFields[] = {"/content/name",
                                                "/content_block/name",
                                                "/output/name",
                                                "/item/name",
                                                "/choices/message/tool_calls/function/name",
                                                "/choices/delta/tool_calls/function/name",
                                                "/candidates/content/parts/functionCall/name"};

// A Responses stream ends with all of its output again, as /response/output, which is left out.
constexpr std::string_view kReplyTextPaths[] = {"/content/text",
                                                "/delta/text",
                                                "/output/content/text",
                                                "/item/content/text",
                                                "/choices/delta/content",
                                                "/choices/message/content",
                                                "/candidates/content/parts/text",
                                                "/response/candidates/content/parts/text"};

// An event of a stream is worth parsing only if it holds one of these.
constexpr std::string_view kCallMarkers[] = {"\"usage", "tool_use", "call_id", "tool_calls",
                                             "functionCall"};
constexpr std::string_view kTextMarkers[] = {"\"text\"", "\"content\""};

void AddDistinctWord(std::vector<std::string>& words, const std::string& word) {
  const bool is_word =
      !word.empty() && word.size() <= kLongestCallId && word.find(' ') == word.npos;
  if (is_word && words.size() < kMostToolCalls && std::ranges::count(words, word) == 0) {
    words.push_back(word);
  }
}

// Picks the few fields out of a document without building it, since it may be megabytes.
class UsageReader : public nlohmann::json_sax<nlohmann::json> {
 public:
  UsageReader(ModelUsage& usage, bool model_only) : usage_(usage), model_only_(model_only) {}

  bool string(string_t& value) override {
    const std::string_view field = Field();
    if (!model_only_) ReadReply(field, value);
    if (!usage_.model.empty()) return !model_only_;
    if (field == "/model" || field == "/modelVersion") {
      usage_.model = value.substr(0, kLongestModelName);
    }
    return true;
  }

  bool number_unsigned(number_unsigned_t value) override {
    if (model_only_ || value > std::numeric_limits<long long>::max()) return true;
    for (const auto& [field, name] : kTokenCounts) {
      if (field != Field()) continue;
      long long& count = usage_.tokens[name];  // A stream repeats its running totals.
      count = std::max(count, static_cast<long long>(value));
    }
    return true;
  }

  bool key(string_t& name) override {
    path_.resize(starts_.back());
    path_.append("/").append(name, 0, 64);
    return true;
  }

  bool start_object(size_t) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool start_array(size_t) override { return Enter(); }
  bool end_array() override { return Leave(); }
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool parse_error(size_t, const std::string&, const nlohmann::json::exception&) override {
    return false;
  }

 private:
  std::string_view Field() const {
    const std::string_view path = path_;
    for (const std::string_view envelope : kEnvelopes) {
      if (path.starts_with(envelope)) return path.substr(envelope.size());
    }
    return path;
  }

  void ReadReply(std::string_view field, const std::string& value) {
    if (std::ranges::count(kCallIdFields, field) != 0) AddDistinctWord(usage_.call_ids, value);
    if (std::ranges::count(kToolNameFields, field) != 0) AddDistinctWord(usage_.tools, value);
    if (std::ranges::count(kReplyTextPaths, path_) != 0) {
      usage_.text.append(value, 0, kLongestReplyText - usage_.text.size());
    }
  }

  bool Enter() {
    starts_.push_back(path_.size());
    return starts_.size() < kDeepestJson;
  }

  bool Leave() {
    path_.resize(starts_.back());
    starts_.pop_back();
    return true;
  }

  ModelUsage& usage_;
  bool model_only_;
  std::string path_;
  std::vector<size_t> starts_;
};

void ReadDocument(std::string_view document, ModelUsage& usage, bool model_only) {
  UsageReader reader(usage, model_only);
  nlohmann::json::sax_parse(document, &reader);
}

// Gemini's form: /v1beta/models/NAME:generateContent.
std::string_view ModelInPath(std::string_view path) {
  constexpr std::string_view kMarker = "/models/";
  const size_t start = path.find(kMarker);
  const size_t end = path.find(':', start);
  if (end == path.npos) return {};
  return path.substr(0, end).substr(start + kMarker.size(), kLongestModelName);
}

}  // namespace

ModelUsage ReadModelUsage(std::string_view path, std::string_view request,
                          std::string_view response) {
  ModelUsage usage{.model = std::string(ModelInPath(path))};
  response = Trim(response);
  if (response.starts_with('{') || response.starts_with('[')) {
    ReadDocument(response, usage, false);
  } else {
    for (const std::string_view line : Split(response, '\n')) {
      if (!line.starts_with("data:")) continue;
      const auto is_in_line = [&](std::string_view marker) {
        return line.find(marker) != line.npos;
      };
      const bool wants_text = usage.text.size() < kLongestReplyText;
      if (usage.model.empty() || std::ranges::any_of(kCallMarkers, is_in_line) ||
          (wants_text && std::ranges::any_of(kTextMarkers, is_in_line))) {
        ReadDocument(line.substr(5), usage, false);
      }
    }
  }
  if (usage.model.empty()) ReadDocument(request, usage, true);
  return usage;
}

}  // namespace agentjail
