#include "daemon/sandbox/kept.h"

#include <spdlog/spdlog.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "daemon/host/processes.h"
#include "proto/kept.pb.h"

namespace agentjail {
namespace {

constexpr uint32_t kKeptVersion = 1;

constexpr char kOutOfDescriptors[] =
    "the daemon is out of descriptors; end some sandboxes, or raise `ulimit -n` and restart it";

// Each is followed by a sandbox's ID.
constexpr char kKeptRecord[] = "sandbox/";
constexpr char kKeptHandover[] = "handover/";

using std::chrono::microseconds;

void WriteFiles(const FileRules& files, v1::KeptSandbox& record) {
  for (const auto& [path, rule] : files.all()) {
    v1::KeptSandbox::Rule& kept = *record.add_rules();
    kept.set_path(path);
    kept.set_access(static_cast<uint32_t>(rule.access));
    kept.set_path_class(static_cast<uint32_t>(rule.path_class));
    kept.set_source(rule.source);
    kept.set_layer(static_cast<uint32_t>(rule.layer));
    kept.set_backing(static_cast<uint32_t>(rule.backing));
    // A generated file is in the sandbox already.
    if (rule.backing != Backing::kText) kept.set_content(rule.content);
    kept.set_limit_only(rule.limit_only);
    kept.set_connect(rule.connect);
    kept.set_quarantine(rule.quarantine);
    kept.set_kind(static_cast<uint32_t>(rule.kind));
  }
  for (const auto& [path, link] : files.links()) {
    v1::KeptSandbox::Link& kept = *record.add_links();
    kept.set_path(path);
    kept.set_target(link.target);
    kept.set_shown(link.shown);
    kept.set_pinned(link.pinned);
  }
}

FileRules ReadFiles(const v1::KeptSandbox& record) {
  FileRules files;
  for (const v1::KeptSandbox::Rule& kept : record.rules()) {
    files.Set({.path = kept.path(),
               .access = static_cast<Access>(kept.access()),
               .path_class = static_cast<PathClass>(kept.path_class()),
               .source = kept.source(),
               .layer = static_cast<Layer>(kept.layer()),
               .backing = static_cast<Backing>(kept.backing()),
               .content = kept.content(),
               .limit_only = kept.limit_only(),
               .connect = kept.connect(),
               .quarantine = kept.quarantine(),
               .kind = static_cast<NodeKind>(kept.kind())});
  }
  for (const v1::KeptSandbox::Link& kept : record.links()) {
    files.AddLink(kept.path(), {kept.target(), kept.shown(), kept.pinned()});
  }
  return files;
}

std::string ReadMemoryFile(const UniqueFd& file) {
  Check(lseek(file.get(), 0, SEEK_SET), "rewind a sandbox's record");
  return ReadAll(file.get(), 256 << 20, "a sandbox's record");
}

KeptSandbox ReadOneKept(const KeeperLink& keeper, const std::string& name) {
  std::vector<UniqueFd> descriptors = keeper.Copy(name);
  v1::KeptSandbox record;
  if (!record.ParseFromString(ReadMemoryFile(descriptors.at(0))) ||
      record.version() > kKeptVersion) {
    throw std::runtime_error("its record is from a later version");
  }
  auto sandbox = std::make_unique<Sandbox>();
  sandbox->id = record.id();
  sandbox->request = record.request();
  sandbox->seed = record.seed();
  sandbox->ticket = record.ticket();
  sandbox->pid = record.pid();
  sandbox->process = std::move(descriptors.at(1));
  sandbox->started = std::chrono::system_clock::time_point(microseconds(record.started()));
  if (std::vector<UniqueFd> handed = keeper.Copy(kKeptHandover + sandbox->id); !handed.empty()) {
    std::string message = ReadMemoryFile(handed[0]);
    handed.erase(handed.begin());
    ApplyHandover({std::move(message), std::move(handed)}, *sandbox);
  }
  return {std::move(sandbox), {record.project(), record.unconfined(), ReadFiles(record)}};
}

}  // namespace

void LeaveWithKeeper(KeeperLink& keeper, const Sandbox& sandbox) {
  v1::KeptSandbox record;
  record.set_version(kKeptVersion);
  record.set_id(sandbox.id);
  *record.mutable_request() = sandbox.request;
  record.set_pid(sandbox.pid);
  record.set_started(InMicroseconds(sandbox.started));
  record.set_seed(sandbox.seed);
  record.set_ticket(sandbox.ticket);
  record.set_project(sandbox.spec->project);
  record.set_unconfined(sandbox.spec->tier == Tier::kNone);
  WriteFiles(sandbox.spec->files, record);
  const UniqueFd file = MemoryFile(record.SerializeAsString());
  keeper.Keep(kKeptRecord + sandbox.id, {file.get(), sandbox.process.get()});
}

void LeaveHandoverWithKeeper(KeeperLink& keeper, const std::string& id, const Parcel& handover) {
  const UniqueFd file = MemoryFile(handover.data);
  std::vector<int> descriptors = {file.get()};
  for (const UniqueFd& descriptor : handover.descriptors) descriptors.push_back(descriptor.get());
  keeper.Keep(kKeptHandover + id, descriptors);
}

void DropFromKeeper(KeeperLink& keeper, const std::string& id) {
  // A record that is left alone by a crash is cleared up by the next process; a handover is not.
  keeper.Drop(kKeptHandover + id);
  keeper.Drop(kKeptRecord + id);
}

void ApplyHandover(Parcel handover, Sandbox& sandbox) {
  v1::Handover message;
  message.ParseFromString(handover.data);
  sandbox.ticket.clear();
  sandbox.failure = message.failure();
  if (handover.descriptors.size() != static_cast<size_t>(message.names_size())) {
    sandbox.failure = kOutOfDescriptors;
  }
  if (!sandbox.failure.empty()) return;
  for (int i = 0; i < message.names_size(); ++i) {
    sandbox.descriptors[message.names(i)] = std::move(handover.descriptors[i]);
  }
}

std::vector<KeptSandbox> ReadKept(const KeeperLink& keeper) {
  std::vector<KeptSandbox> kept;
  for (const std::string& name : keeper.NamesStartingWith(kKeptRecord)) {
    try {
      kept.push_back(ReadOneKept(keeper, name));
    } catch (const std::exception& error) {
      spdlog::error("{} is not served: {}", name, error.what());
    }
  }
  return kept;
}

}  // namespace agentjail
