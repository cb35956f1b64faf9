#include "client/ctl/pod/files.h"

#include <fcntl.h>

#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/pod_layout.h"
#include "base/system.h"
#include "base/text.h"
#include "client/ctl/pod/archive.h"
#include "client/ctl/pod/frames.h"
#include "client/rpc/connect.h"

namespace agentjail::pod {
namespace {

// The number in each name is its format's version.
std::string BaseArchive() { return JoinPath(kRecords, "base-1.tar.zst"); }
std::string StampsFile() { return JoinPath(kRecords, "stamps-1"); }  // NUL-ended paths and stamps.

// No write leaves a file's change time as it was.
std::string Stamp(const struct stat& status) {
  const timespec changed = ChangeTime(status);
  return std::to_string(status.st_ino) + " " + std::to_string(status.st_size) + " " +
         std::to_string(changed.tv_sec) + "." + std::to_string(changed.tv_nsec);
}

void RecordStamps(const std::string& project) {
  std::string stamps;
  WalkTree(project, [&](const std::string& path, const struct stat& status) {
    stamps += path + '\0' + Stamp(status) + '\0';
    return true;
  });
  WriteFileAtomically(StampsFile(), stamps);
}

std::map<std::string, std::string> ReadStamps() {
  const std::string text = ReadFile(StampsFile(), SIZE_MAX).value_or("");
  const std::vector<std::string_view> words = Split(text, '\0');
  std::map<std::string, std::string> stamps;
  for (size_t i = 0; i + 1 < words.size(); i += 2) stamps.emplace(words[i], words[i + 1]);
  return stamps;
}

// On a full volume there may be no daemon to ask, and the work must still come out.
std::set<std::string> IgnoredIn(const std::string& project) {
  v1::CloudFiles request;
  v1::CloudFiles reply;
  request.set_project(project);
  try {
    CallDaemon(ConnectToControl(), "/agentjail.v1.Cloud/FindIgnored", request, reply,
               std::chrono::hours(1));
  } catch (const std::exception&) {
    return {};
  }
  return {reply.ignored().begin(), reply.ignored().end()};
}

void WriteToCaller(std::string_view bytes) { WriteAll(STDOUT_FILENO, bytes, "standard output"); }

void StoreUpload(const std::string& project) {
  const std::string draft = JoinPath(kRecords, "upload");
  for (const std::string& directory : {draft, std::string(ParentOf(project))}) {
    MakeDirectories(directory);
  }
  const UniqueFd base = Open(BaseArchive(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  Unpack(
      [&] {
        std::string block = ReadSome(STDIN_FILENO).value_or("");
        WriteAll(base.get(), block, BaseArchive());
        return block;
      },
      draft);
  RecordStamps(draft);
  Check(fsync(base.get()), "write", BaseArchive());
  std::filesystem::rename(draft, project);
}

}  // namespace

void ReceiveProject(const std::string& project) {
  try {
    StoreUpload(project);
  } catch (const std::exception&) {
    // kubectl hangs if its input is left unread, so the caller is told to stop sending.
    WriteToCaller("failed\n");
    while (ReadSome(STDIN_FILENO)) {
    }
    throw;
  }
  WriteToCaller(kReceipt);
}

void SendBase() {
  const UniqueFd base = Open(BaseArchive(), O_RDONLY);
  while (const std::optional<std::string> block = ReadSome(base.get())) WriteToCaller(*block);
}

void SendWork(const std::string& project, bool with_ignored) {
  const std::map<std::string, std::string> stamps = ReadStamps();
  const std::set<std::string> ignored = with_ignored ? std::set<std::string>() : IgnoredIn(project);
  const auto choose = [&](const std::string& path, const struct stat& status) {
    const auto first = stamps.find(path);
    if (first == stamps.end()) return ignored.contains(path) ? Packing::kLeftOut : Packing::kWhole;
    return first->second == Stamp(status) ? Packing::kAsInBase : Packing::kWhole;
  };
  Pack(project, WriteToCaller, {.choose = choose});
}

}  // namespace agentjail::pod
