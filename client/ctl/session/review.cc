#include "client/ctl/session/review.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "client/ctl/output.h"
#include "client/ctl/session/local_backend.h"

namespace agentjail::ctl {
namespace {

using ChangedFile = v1::SessionChanges::File;

std::string Octal(uint32_t mode) {
  char text[16];
  std::snprintf(text, sizeof text, "%06o", mode);
  return text;
}

Json ChangesJson(const std::string& name, const v1::SessionChanges& changes) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const auto mode = [](uint32_t bits) { return bits == 0 ? Json() : Json(Octal(bits)); };
  Json json = {{"name", name},
               {"project", changes.project()},
               {"applied", changes.applied()},
               {"files", Json::array()},
               {"commits", Json::array()},
               {"refs", Json::array()},
               {"staged", JsonList(changes.staged())},
               {"lfs_objects", changes.lfs_objects()},
               {"conflicts", Json::array()},
               {"left_behind", JsonList(changes.left_behind())},
               {"notices", JsonList(changes.notices())}};
  for (const ChangedFile& file : changes.files()) {
    json["files"].push_back({{"path", file.path()},
                             {"old_path", or_null(file.old_path())},
                             {"status", file.status()},
                             {"old_mode", mode(file.old_mode())},
                             {"new_mode", mode(file.new_mode())},
                             {"binary", file.binary()},
                             {"added_lines", file.added_lines()},
                             {"removed_lines", file.removed_lines()},
                             {"withheld", or_null(file.withheld())},
                             {"elsewhere", or_null(file.elsewhere())},
                             {"patch", or_null(file.patch())}});
  }
  for (const v1::SessionChanges::Commit& commit : changes.commits()) {
    json["commits"].push_back({{"repository", commit.repository()},
                               {"id", commit.id()},
                               {"subject", commit.subject()},
                               {"ref", commit.ref()}});
  }
  for (const v1::SessionChanges::Ref& ref : changes.refs()) {
    json["refs"].push_back({{"repository", ref.repository()},
                            {"name", ref.name()},
                            {"old_id", or_null(ref.old_id())},
                            {"new_id", or_null(ref.new_id())},
                            {"detail", or_null(ref.detail())}});
  }
  for (const v1::SessionChanges::Conflict& conflict : changes.conflicts()) {
    json["conflicts"].push_back({{"path", conflict.path()}, {"reason", conflict.reason()}});
  }
  return json;
}

std::string InRepository(const std::string& path) {
  return path.empty() ? "" : " (in " + path + ")";
}

std::string RefLine(const v1::SessionChanges::Ref& ref) {
  const std::string from = ref.old_id().substr(0, 10);
  const std::string to = ref.new_id().substr(0, 10);
  const bool is_stash = ref.name() == "refs/stash";  // Its other entries stay.
  const std::string change = from.empty() ? (is_stash ? "new entry " : "new at ") + to
                             : to.empty() ? (is_stash ? "dropped entry " : "deleted, was ") + from
                                          : from + " -> " + to;
  return "ref " + ref.name() + InRepository(ref.repository()) + ": " + change +
         (ref.detail().empty() ? "" : " (" + ref.detail() + ")");
}

// All that comes back through git.
std::vector<std::string> GitLines(const v1::SessionChanges& changes) {
  std::vector<std::string> lines;
  for (const v1::SessionChanges::Commit& commit : changes.commits()) {
    lines.push_back("commit " + commit.id().substr(0, 10) + " " + commit.subject() +
                    InRepository(commit.repository()));
  }
  for (const v1::SessionChanges::Ref& ref : changes.refs()) lines.push_back(RefLine(ref));
  for (const std::string& path : changes.staged()) lines.push_back("staged " + path);
  if (changes.lfs_objects() > 0) {
    lines.push_back(Plural(changes.lfs_objects(), "LFS object", "LFS objects"));
  }
  return lines;
}

bool ChangesMode(const ChangedFile& file) {
  return file.old_mode() != 0 && file.new_mode() != 0 && file.old_mode() != file.new_mode();
}

std::string Summary(const ChangedFile& file) {
  if (!file.withheld().empty()) return file.withheld();
  if (!file.elsewhere().empty()) return "not in your files, but in " + file.elsewhere();
  std::string summary = file.binary() ? "binary" : "";
  if (file.added_lines() + file.removed_lines() > 0) {
    summary =
        "+" + std::to_string(file.added_lines()) + " -" + std::to_string(file.removed_lines());
  }
  if (ChangesMode(file))
    summary += (summary.empty() ? "mode " : ", mode ") + Octal(file.new_mode());
  return summary;
}

void PrintFileList(const v1::SessionChanges& changes) {
  std::vector<TableRow> table;
  for (const ChangedFile& file : changes.files()) {
    const auto is_it = [&](const auto& conflict) { return conflict.path() == file.path(); };
    if (std::ranges::any_of(changes.conflicts(), is_it)) continue;
    table.push_back({file.withheld().empty() ? file.status() : "withheld",
                     (file.old_path().empty() ? "" : file.old_path() + " -> ") + file.path(),
                     Summary(file)});
  }
  if (!table.empty()) PrintTable(table);
}

// Even on a pipe, since a pager or `cat` may be at its end.
void PrintPatches(const v1::SessionChanges& changes) {
  for (const ChangedFile& file : changes.files()) {
    if (!file.withheld().empty()) PrintLine("# withheld: " + file.path() + ": " + file.withheld());
    if (!file.elsewhere().empty()) PrintLine("# " + file.path() + ": " + Summary(file));
    if (ChangesMode(file) &&
        file.patch().find("\nnew mode " + Octal(file.new_mode())) == std::string::npos) {
      PrintLine("# mode " + Octal(file.old_mode()) + " -> " + Octal(file.new_mode()) + ": " +
                file.path());
    }
    std::vector<std::string_view> lines = Split(file.patch(), '\n');
    if (!lines.empty()) lines.pop_back();
    for (const std::string_view line : lines) {
      const bool added = line.starts_with('+');
      const bool coloured = ShowsColour() && (added || line.starts_with('-'));
      const std::string shown = PrintableLine(line);
      PrintRaw(coloured ? (added ? "\033[32m" : "\033[31m") + shown + "\033[0m\n" : shown + "\n");
    }
  }
}

void PrintDiff(const Reviewer& flags, const std::string& name, const v1::SessionChanges& changes) {
  const std::vector<std::string> git_lines = GitLines(changes);
  if (changes.files().empty() && git_lines.empty()) return Warn(name + " has no changes");
  if (!flags.raw) {
    for (const std::string& line : git_lines) PrintLine(line);
    return flags.stat ? PrintFileList(changes) : PrintPatches(changes);
  }
  for (const ChangedFile& file : changes.files()) {
    file.withheld().empty() ? PrintRaw(file.patch())
                            : Warn("withheld: " + file.path() + ": " + file.withheld());
  }
}

void PrintOutcome(const Reviewer& flags, bool undoing, const std::string& name,
                  const v1::SessionChanges& changes) {
  const bool stopped = !changes.conflicts().empty() && !changes.applied() && !flags.dry_run;
  if (!stopped) {
    for (const std::string& line : GitLines(changes)) PrintLine(line);
    PrintFileList(changes);
  }
  for (const v1::SessionChanges::Conflict& conflict : changes.conflicts()) {
    PrintLine("conflict: " + conflict.path() + ": " + conflict.reason());
  }
  const std::string project = ShortPath(changes.project());
  if (stopped && flags.conflicts == "stop") {
    PrintLine(undoing ? "nothing was changed; --conflicts=skip undoes the rest"
                      : "nothing was changed; --conflicts=markers marks them up for you to "
                        "resolve, and --conflicts=skip applies the rest");
  } else if (flags.dry_run) {
    PrintLine("nothing was changed, since this is a dry run");
  } else if (!changes.applied()) {
    PrintLine("nothing to apply");
  } else if (undoing) {
    PrintLine("the latest apply of " + name + " is undone in " + project);
  } else {
    PrintLine("applied to " + project + "; to take it back: agentjailctl session apply --undo " +
              name);
  }
}

// Files that come back in a commit or a stash entry count as applied once that is.
std::vector<std::string> UnappliedLines(const v1::SessionChanges& changes) {
  std::vector<std::string> lines = GitLines(changes);
  for (const ChangedFile& file : changes.files()) {
    if (!file.withheld().empty()) {
      lines.push_back("withheld " + file.path() + ": " + file.withheld());
    } else if (file.elsewhere().empty()) {
      lines.push_back(file.status() + " " + file.path());
    }
  }
  lines.insert(lines.end(), changes.left_behind().begin(), changes.left_behind().end());
  return lines;
}

v1::SessionReview ReviewOf(const Options& options, const std::string& name,
                           const v1::FetchedSession& fetched) {
  v1::SessionReview review;
  review.set_name(name);
  if (!fetched.id().empty()) *review.mutable_fetched() = fetched;
  *review.mutable_context() = MakeContext(options.scope);
  return review;
}

}  // namespace

Unapplied Unapplied::Find(const Options& options, const std::string& name,
                          const v1::FetchedSession& fetched) {
  v1::SessionChanges changes;
  try {
    changes = CallSessions<v1::SessionChanges>("Diff", ReviewOf(options, name, fetched));
  } catch (const UserError& error) {
    return Unknown(error.what());
  }
  const size_t files = std::ranges::count_if(
      changes.files(), [](const ChangedFile& file) { return file.elsewhere().empty(); });
  std::vector<std::string> counts;
  if (files > 0) counts.push_back(Plural(files, "changed file", "changed files"));
  if (!changes.commits().empty()) {
    counts.push_back(Plural(changes.commits_size(), "commit", "commits"));
  }
  if (!changes.refs().empty()) counts.push_back(Plural(changes.refs_size(), "ref", "refs"));
  Unapplied found{.lines = UnappliedLines(changes)};
  if (!found.lines.empty()) {
    found.clause = ", with " + (counts.empty() ? "work" : Join(counts, ", ")) + " not applied";
  }
  return found;
}

Unapplied Unapplied::Unknown(const std::string& reason) {
  return {.lines = {"its changes cannot be listed: " + reason},
          .clause = ", with all that was not applied"};
}

void Unapplied::Print() const {
  for (const std::string& line : lines) Warn("not applied: " + line);
}

int Reviewer::Run(const Options& options, Action action, const std::string& name,
                  const v1::FetchedSession& fetched) const {
  if (raw && isatty(STDOUT_FILENO) == 1) {
    throw UserError("--raw prints the session's bytes as they are; send it to a file or a pipe");
  }
  v1::SessionReview review = ReviewOf(options, name, fetched);
  review.set_all(all);
  review.set_ignored(ignored);
  review.set_patch(action == kDiff && !stat);
  review.set_binary(raw);
  review.set_dry_run(dry_run);
  if (conflicts != "stop")
    review.set_on_conflict(conflicts == "skip" ? review.SKIP : review.MARKERS);
  v1::SessionChanges changes;
  try {
    changes = CallSessions<v1::SessionChanges>(action == kDiff    ? "Diff"
                                               : action == kApply ? "Apply"
                                                                  : "Undo",
                                               review);
  } catch (const DaemonUnreachable& error) {
    throw UserError(std::string(error.what()) + ". Nothing is lost: run the command again");
  }
  if (options.json) {
    PrintJson(ChangesJson(name, changes));
  } else {
    action == kDiff ? PrintDiff(*this, name, changes)
                    : PrintOutcome(*this, action == kUndo, name, changes);
    FlushOutput();
    WarnAll(changes.notices());
  }
  return changes.conflicts().empty() ? 0 : 1;
}

}  // namespace agentjail::ctl
