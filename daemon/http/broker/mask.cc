#include "daemon/http/broker/mask.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace agentjail {
namespace {

constexpr size_t kShortestMasked = 16;

}  // namespace

void Mask::Hide(std::string_view secret) {
  if (secret.size() >= kShortestMasked) secrets_.emplace_back(secret);
}

void Mask::Apply(std::string& text) const {
  char* const end = text.data() + text.size();
  for (const std::string& secret : secrets_) {
    char* at = text.data();
    while ((at = static_cast<char*>(memmem(at, end - at, secret.data(), secret.size())))) {
      at = std::fill_n(at, secret.size(), '*');
    }
  }
}

size_t Mask::OpenEnding(std::string_view text) const {
  size_t longest = 0;
  for (const std::string_view secret : secrets_) {
    for (size_t size = std::min(text.size(), secret.size() - 1); size > longest; --size) {
      if (text.ends_with(secret.substr(0, size))) longest = size;
    }
  }
  return longest;
}

std::string_view Mask::Pass(std::string_view data) {
  if (secrets_.empty()) return data;
  passed_.assign(held_).append(data);
  Apply(passed_);
  const size_t safe = passed_.size() - OpenEnding(passed_);
  held_.assign(passed_, safe);
  return std::string_view(passed_).substr(0, safe);
}

std::string_view Mask::Drain() {
  passed_ = std::exchange(held_, {});
  return passed_;
}

}  // namespace agentjail
