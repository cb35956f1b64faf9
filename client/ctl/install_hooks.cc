#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/install_parts.h"

namespace agentjail::install {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kAgentNames[] = {"claude", "codex", "copilot", "cursor", "gemini"};
constexpr int kTimeoutSeconds = 30;

// Where an agent keeps its user's hooks, and ours in its format.
struct Wiring {
  std::string directory;
  std::string file;
  std::map<std::string, Json> entries;  // By event.
  bool has_version = false;
  std::string advice;
};

Json Group(Json hook) {
  hook["type"] = "command";
  return {{"hooks", Json::array({std::move(hook)})}};
}

Wiring WiringOf(std::string_view agent) {
  const std::string command =
      ShellQuote(JoinPath(ProgramDirectory(), "agentjail-hook")) + " --agent " + std::string(agent);
  // For agents that run a call whose hook failed, unless it exits with 2 and says something.
  const std::string guarded =
      command + " || { echo 'agentjail did not allow this call' >&2; exit 2; }";
  const Json blocking =
      Group({{"command", command}, {"timeout", kTimeoutSeconds}, {"onFailure", "block"}});
  if (agent == "claude") {
    return {
        DirectoryFrom("CLAUDE_CONFIG_DIR", ".claude"), "settings.json", {{"PreToolUse", blocking}}};
  }
  if (agent == "codex") {
    return {DirectoryFrom("CODEX_HOME", ".codex"), "hooks.json", {{"PreToolUse", blocking}}};
  }
  if (agent == "copilot") {
    const Json entry = {{"type", "command"}, {"bash", guarded}, {"timeoutSec", kTimeoutSeconds}};
    return {DirectoryFrom("COPILOT_HOME", ".copilot"),
            "hooks/agentjail.json",
            {{"preToolUse", entry}},
            true};
  }
  if (agent == "gemini") {
    const Json entry = Group({{"command", guarded}, {"timeout", kTimeoutSeconds * 1000}});
    return {JoinPath(DirectoryFrom("GEMINI_CLI_HOME", "."), ".gemini"),
            "settings.json",
            {{"BeforeTool", entry}},
            false,
            "Gemini CLI runs this hook only in folders that you trust; `agentjail gemini` always "
            "does."};
  }
  const Json entry = {{"command", command}, {"timeout", kTimeoutSeconds}, {"failClosed", true}};
  Json for_files = entry;
  for_files["matcher"] = "Write|Edit|Delete|Grep";
  return {JoinPath(HomeDirectory(), ".cursor"),
          "hooks.json",
          {{"beforeShellExecution", entry},
           {"beforeMCPExecution", entry},
           {"beforeReadFile", entry},
           {"preToolUse", for_files}},
          true,
          "Cursor's hook follows its documentation and is unverified."};
}

// Our program in this hook, wherever agentjail was installed at the time; else empty.
std::string OurProgramIn(const Json& hook) {
  for (const char* key : {"command", "bash"}) {
    const Json& command = MemberAt(hook, {key});
    if (!command.is_string()) continue;
    const std::string text = command.get<std::string>();
    const bool quoted = text.starts_with('\'');
    std::string program = text.substr(quoted, text.find(quoted ? "' " : " ") - quoted);
    if (BaseName(program) == "agentjail-hook") return program;
  }
  return "";
}

bool IsOurHook(const Json& hook) { return !OurProgramIn(hook).empty(); }

// Returns how many were removed. A group that also holds the user's hooks loses only ours.
size_t RemoveEntries(std::string& text, const std::string& event) {
  const Json settings = ParseJsonSettings(text, "");
  const Json& list = MemberAt(settings, {"hooks", event});
  if (!list.is_array()) return 0;
  Json rest = Json::array();
  std::vector<size_t> whole;
  for (size_t i = 0; i < list.size(); ++i) {
    Json entry = list[i];
    const bool is_group = MemberAt(entry, {"hooks"}).is_array() && !entry["hooks"].empty();
    if (is_group) std::erase_if(entry["hooks"].get_ref<Json::array_t&>(), IsOurHook);
    if (is_group ? entry["hooks"].empty() : IsOurHook(entry)) {
      whole.insert(whole.begin(), i);
    } else {
      rest.push_back(std::move(entry));
    }
  }
  if (rest == list) return 0;
  for (const size_t index : whole) RemoveJsonItem(text, {"hooks", event}, index);
  if (MemberAt(ParseJsonSettings(text, ""), {"hooks", event}) != rest) {
    SetJsonMember(text, {"hooks", event}, rest);
  }
  return std::max<size_t>(whole.size(), 1);
}

void RemoveIfEmpty(std::string& text, const KeyPath& path) {
  if (MemberAt(ParseJsonSettings(text, ""), path).empty()) RemoveJsonMember(text, path);
}

FileChange HookChange(std::string_view agent, const Wiring& wiring) {
  const auto apply = [wiring](std::string& text) {
    if (wiring.has_version && !ParseJsonSettings(text, "").contains("version")) {
      SetJsonMember(text, {"version"}, 1);
    }
    for (const auto& [event, entry] : wiring.entries) {
      const Json list = MemberAt(ParseJsonSettings(text, ""), {"hooks", event});
      if (list.is_array() && std::count(list.begin(), list.end(), entry) > 0) continue;
      RemoveEntries(text, event);
      AppendJsonItem(text, {"hooks", event}, entry);
    }
  };
  const auto undo = [wiring](std::string& text) {
    for (const auto& [event, entry] : wiring.entries) {
      if (RemoveEntries(text, event) == 0) continue;
      RemoveIfEmpty(text, {"hooks", event});
      RemoveIfEmpty(text, {"hooks"});
    }
  };
  return {NormalizePath(JoinPath(wiring.directory, wiring.file)),
          "the hook for " + std::string(agent), apply, undo};
}

// Our programs in an event's list, whose entries may be groups.
std::vector<std::string> OurProgramsIn(const Json& list) {
  std::vector<std::string> programs;
  for (const Json& entry : list) {
    if (IsOurHook(entry)) programs.push_back(OurProgramIn(entry));
    for (const Json& hook : MemberAt(entry, {"hooks"})) {
      if (IsOurHook(hook)) programs.push_back(OurProgramIn(hook));
    }
  }
  return programs;
}

// Nothing if the agent's own settings do not name the hook.
std::optional<Inspection> InspectHook(std::string_view agent) {
  const Wiring wiring = WiringOf(agent);
  const FileChange change = HookChange(agent, wiring);
  const std::string file = AbbreviateHome(change.path, HomeDirectory());
  const std::string text = ReadFile(change.path, kMaxSettingsBytes).value_or("");
  if (text.find("agentjail-hook") == std::string::npos) return std::nullopt;
  const Json settings = ParseJsonSettings(text, file);
  const std::string remedy = "; run: agentjailctl install " + std::string(agent);
  bool wired = false;
  for (const auto& [event, entry] : wiring.entries) {
    for (const std::string& program : OurProgramsIn(MemberAt(settings, {"hooks", event}))) {
      wired = true;
      if (access(program.c_str(), X_OK) == 0) continue;
      return Inspection{"FAIL", file + " runs " + program + ", which is gone" + remedy};
    }
  }
  if (!wired) return std::nullopt;
  if (MemberAt(settings, {"disableAllHooks"}) == true) {
    return Inspection{"warn", file + " turns every hook off; remove disableAllHooks from it"};
  }
  std::string current = text;
  change.apply(current);
  if (current != text) {
    return Inspection{"warn", "the hook in " + file + " is edited or another install's" + remedy};
  }
  return Inspection{"ok", std::string(agent) + " runs it however it starts, through " + file};
}

}  // namespace

std::span<const std::string_view> AgentNames() { return kAgentNames; }

bool IsPresent(std::string_view agent) {
  if (access(WiringOf(agent).directory.c_str(), F_OK) == 0) return true;
  const char* search_path = std::getenv("PATH");
  return std::ranges::any_of(Split(search_path ? search_path : "", ':'), [&](auto directory) {
    return !Contains(StateDirectory(HomeDirectory()), directory) &&
           access(JoinPath(directory, agent).c_str(), X_OK) == 0;
  });
}

void InstallHook(std::string_view agent) {
  const Wiring wiring = WiringOf(agent);
  Apply(HookChange(agent, wiring));
  if (agent == "codex") Apply(CodexTrustChange(wiring.directory, wiring.entries.at("PreToolUse")));
  if (!wiring.advice.empty()) Say(wiring.advice);
}

bool UninstallHook(std::string_view agent) {
  const Wiring wiring = WiringOf(agent);
  bool removed =
      agent == "codex" && Undo(CodexTrustChange(wiring.directory, wiring.entries.at("PreToolUse")));
  removed |= Undo(HookChange(agent, wiring));
  if (removed) rmdir(wiring.directory.c_str());  // If nothing else is in it.
  return removed;
}

std::vector<Inspection> InspectHooks() {
  std::vector<Inspection> inspections;
  std::vector<std::string> unwired;
  for (const std::string_view agent : AgentNames()) {
    try {
      if (auto inspection = InspectHook(agent)) {
        inspections.push_back(std::move(*inspection));
      } else if (IsPresent(agent)) {
        unwired.emplace_back(agent);
      }
    } catch (const std::exception& error) {
      inspections.push_back({"warn", error.what()});
    }
  }
  if (!unwired.empty()) {
    inspections.push_back({"ok", Join(unwired, ", ") +
                                     ": only when started through agentjail; for every start, "
                                     "run: agentjailctl install " +
                                     Join(unwired, " ")});
  }
  return inspections;
}

}  // namespace agentjail::install
