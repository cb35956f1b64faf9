// Words, one on each line, as the arguments of the shield, permish and each agent, and as a time.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "client/ctl/times.h"
#include "client/launcher/launch.h"
#include "client/launcher/shield_flags.h"
#include "client/permish/permish_flags.h"
#include "policy/agents/profile.h"
#include "tests/unit/fake_host.h"

namespace agentjail {
namespace {

using Words = std::vector<std::string>;

bool EndsWith(const Words& words, const Words& end) {
  return end.size() <= words.size() && std::equal(end.rbegin(), end.rend(), words.rbegin());
}

// The command runs as it was given, and only a whole flag takes the sandbox away.
void CheckShield(ShieldForm form, const Words& words) try {
  const ShieldFlags flags = ParseShieldFlags(form, words);
  if (!EndsWith(words, flags.rest)) std::abort();
  for (const v1::FlagSetting& setting : flags.settings) {
    if (std::ranges::count(words, setting.flag()) == 0) std::abort();
  }
} catch (const ExitError&) {
}

void CheckPermish(const Words& words) try {
  const PermishFlags flags = ParsePermishFlags(words);
  if (!EndsWith(words, flags.command)) std::abort();
  if (flags.permissions.full() && std::ranges::count(words, "--full") == 0) std::abort();
  if (std::ranges::count(PermishBanner(flags), '\n') != 1) std::abort();
} catch (const ExitError&) {
}

void CheckAgent(const std::string& agent, const Words& words) try {
  Spec spec{.home = "/home", .directory = "/p", .project = "/p"};
  spec.policy = std::make_shared<Policy>();
  spec.argv = words;
  spec.argv.insert(spec.argv.begin(), agent);
  IdentifyAgent(spec, FakeHost(), agent);
} catch (const UserError&) {
}

void CheckMoment(const std::string& text) try { ctl::ParseMoment(text); } catch (const UserError&) {
}

}  // namespace
}  // namespace agentjail

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using enum agentjail::ShieldForm;
  const auto lines = agentjail::Split({reinterpret_cast<const char*>(data), size}, '\n');
  const agentjail::Words words(lines.begin(), lines.end());
  for (const auto form : {kShield, kRun, kAgent}) agentjail::CheckShield(form, words);
  agentjail::CheckPermish(words);
  for (const std::string& agent : agentjail::agents::ProfileNames()) {
    agentjail::CheckAgent(agent, words);
  }
  agentjail::CheckMoment(words[0]);
  return 0;
}
