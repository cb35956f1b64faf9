#include "daemon/sandbox/kept.h"

#include "base/error.h"
#include "base/files.h"
#include "daemon/host/processes.h"
#include "proto/kept.pb.h"

namespace agentjail {
namespace {

constexpr uint32_t kKeptVersion = 1;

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

}  // namespace

void LeaveWithKeeper(KeeperLink& keeper, const Sandbox& sandbox) {
  v1::KeptSandbox record;
  record.set_version(kKeptVersion);
  record.set_id(sandbox.id);
  *record.mutable_request() = sandbox.request;
  record.set_pid(sandbox.pid);
  record.set_started(duration_cast<microseconds>(sandbox.started.time_since_epoch()).count());
  record.set_seed(sandbox.seed);
  record.set_project(sandbox.spec->project);
  record.set_unconfined(sandbox.spec->tier == Tier::kNone);
  WriteFiles(sandbox.spec->files, record);

  std::vector<int> descriptors = {-1, sandbox.process.get()};
  for (const auto& [name, descriptor] : sandbox.descriptors) {
    record.add_names(name);
    descriptors.push_back(descriptor.get());
  }
  const UniqueFd file = MemoryFile(record.SerializeAsString());
  descriptors[0] = file.get();
  keeper.Keep(sandbox.id, descriptors);
}

KeptSandbox ReadKept(std::vector<UniqueFd> descriptors) {
  Check(lseek(descriptors.at(0).get(), 0, SEEK_SET), "rewind a sandbox's record");
  v1::KeptSandbox record;
  if (!record.ParseFromString(ReadAll(descriptors[0].get(), 256 << 20, "a sandbox's record")) ||
      record.version() > kKeptVersion) {
    throw std::runtime_error("a sandbox's record is from a later version");
  }
  auto sandbox = std::make_unique<Sandbox>();
  sandbox->id = record.id();
  sandbox->request = record.request();
  sandbox->seed = record.seed();
  sandbox->pid = record.pid();
  sandbox->process = std::move(descriptors.at(1));
  sandbox->started = std::chrono::system_clock::time_point(microseconds(record.started()));
  for (int i = 0; i < record.names_size(); ++i) {
    sandbox->descriptors[record.names(i)] = std::move(descriptors.at(i + 2));
  }
  return {std::move(sandbox), {record.project(), record.unconfined(), ReadFiles(record)}};
}

}  // namespace agentjail
