#include "client/ctl/pod/home.h"

#include <fcntl.h>

#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/pod_layout.h"
#include "base/state.h"
#include "base/system.h"
#include "base/text.h"

namespace agentjail::pod {
namespace {

constexpr size_t kMaxSecretBytes = 1 << 20;

void AddVariablesIn(const std::string& path, Environment& environment) {
  const std::string entries = ReadFile(path, kMaxSecretBytes).value_or("");
  for (const std::string_view entry : Split(entries, '\0')) {
    if (!entry.empty()) AddEntry(environment, entry);
  }
}

Environment KeepVariables(const v1::PodOrders& orders) {
  const std::string path = JoinPath(kRecords, "variables");
  Environment variables;
  for (const v1::NamedText& variable : orders.variables()) {
    variables[variable.name()] = variable.text();
  }
  AddVariablesIn(path, variables);
  if (!orders.variables().empty()) {
    WriteFileAtomically(path, Join(ToEntries(variables), std::string_view("\0", 1)));
  }
  return variables;
}

// A login that the agent has refreshed is newer than the one that came along.
void WriteUnlessThere(const v1::NamedText& file) {
  const std::string path = JoinPath(kHome, file.name());
  const std::string directory(ParentOf(path));
  MakeDirectories(directory);
  const UniqueFd made(openat(OpenWithoutLinks(AT_FDCWD, directory).get(),
                             std::string(BaseName(path)).c_str(),
                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!made && errno == EEXIST) return;
  WriteAll(Check(made.get(), "make", path), file.text(), path);
}

void CopyRulePacks() {
  namespace fs = std::filesystem;
  const fs::path rules = JoinPath(StateDirectory(kHome), "rules");
  fs::remove_all(rules);
  for (const fs::directory_entry& entry : fs::directory_iterator(kSecret)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kRulePackPrefix)) continue;
    MakeDirectories(rules);
    fs::copy_file(entry.path(), rules / name);
  }
}

// The daemon asks git for a login, as on the user's machine.
void OfferGitLogins(Environment& environment) {
  const std::string logins = JoinPath(kSecret, kGitLoginsKey);
  if (access(logins.c_str(), F_OK) == -1) return;
  environment["GIT_CONFIG_COUNT"] = "1";
  environment["GIT_CONFIG_KEY_0"] = "credential.helper";
  environment["GIT_CONFIG_VALUE_0"] = "!f() { [ $1 != get ] || [ ! -r " + logins +
                                      " ] || git credential-store --file=" + logins + " get; }; f";
}

}  // namespace

Environment PrepareHome(const v1::PodOrders& orders) {
  for (const v1::NamedText& file : orders.home_files()) WriteUnlessThere(file);
  CopyRulePacks();
  Environment environment;
  for (const char* key : {kLoginKey, kVariablesKey}) {
    AddVariablesIn(JoinPath(kSecret, key), environment);
  }
  environment.merge(KeepVariables(orders));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("KUBERNETES_")) AddEntry(environment, *entry);
  }
  if (!orders.terminal_type().empty()) environment["TERM"] = orders.terminal_type();
  OfferGitLogins(environment);
  return environment;
}

}  // namespace agentjail::pod
