#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/install_parts.h"

namespace agentjail::install {
namespace {

// One of the user's files, locked against other installs.
class UserFile {
 public:
  explicit UserFile(const std::string& path)
      : name_(AbbreviateHome(path, HomeDirectory())),
        backup_(path + ".agentjail-backup"),
        lock_(Open(HomeDirectory(), O_RDONLY | O_DIRECTORY)) {
    flock(lock_.get(), LOCK_EX);  // Some network file systems have no locks.
    const auto link = ReadLink(path);
    target_ = std::filesystem::weakly_canonical(link ? JoinPath(ParentOf(path), *link) : path);
    text_ = ReadFile(target_, kMaxSettingsBytes);
  }

  void Apply(const FileChange& change) {
    const std::string changed = Edited(change.apply, text_.value_or(""));
    if (changed == text_) return Say("Already installed: " + change.what + " in " + name_);
    // After an earlier install, the backup is already the file as the user had it.
    const bool backs_up = text_ && Edited(change.undo, *text_) == *text_;
    if (backs_up) WriteFileAtomically(backup_, *text_, Mode());
    MakeDirectories(std::string(ParentOf(target_)));
    WriteFileAtomically(target_, changed, Mode());
    Say("Installed " + change.what + " in " + name_ +
        (backs_up ? " (backup: " + std::string(BaseName(backup_)) + ")" : ""));
  }

  bool Undo(const FileChange& change) {
    // Another program's file is not ours to parse, or to complain about.
    if (!text_ || (text_->find("agentjail") == std::string::npos &&
                   text_->find("permish") == std::string::npos)) {
      return unlink(backup_.c_str()) == 0;
    }
    const std::string undone = Edited(change.undo, *text_);
    if (undone == *text_) return false;
    const auto original = ReadFile(backup_, kMaxSettingsBytes);
    const bool is_as_installed = Edited(change.apply, original.value_or("")) == *text_;
    if (!original && (is_as_installed || Trim(undone).empty() || Trim(undone) == "{}")) {
      Check(unlink(target_.c_str()), "remove", target_);
      rmdir(std::string(ParentOf(target_)).c_str());  // If nothing else is in it.
    } else {
      WriteFileAtomically(target_, is_as_installed ? original.value_or("") : undone, Mode());
    }
    unlink(backup_.c_str());
    Say("Removed " + change.what + " from " + name_);
    return true;
  }

 private:
  std::string Edited(const std::function<void(std::string&)>& edit, std::string text) const {
    try {
      edit(text);
    } catch (const UserError& error) {
      const std::string_view cause = error.what();
      throw UserError(name_ + (cause.starts_with(':') ? "" : ": ") + error.what());
    }
    return text;
  }

  mode_t Mode() const {
    struct stat status {};
    return stat(target_.c_str(), &status) == 0 ? status.st_mode & 0777 : 0600;
  }

  std::string name_;
  std::string backup_;
  UniqueFd lock_;
  std::string target_;
  std::optional<std::string> text_;
};

}  // namespace

void Apply(const FileChange& change) { UserFile(change.path).Apply(change); }
bool Undo(const FileChange& change) { return UserFile(change.path).Undo(change); }

void Say(const std::string& line) {
  WriteAll(STDOUT_FILENO, Printable(line) + "\n", "standard output");
}

std::string DirectoryFrom(const char* variable, std::string_view name) {
  const char* value = std::getenv(variable);
  return value != nullptr && value[0] == '/' ? value : JoinPath(HomeDirectory(), name);
}

}  // namespace agentjail::install
