#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/audit/audit_sink.h"
#include "daemon/files/directory_watch.h"
#include "daemon/files/mount_helper.h"
#include "daemon/sandbox/companion.h"
#include "policy/launch/mount_plan.h"

namespace agentjail {

class FileGuard;

// Does for each sandbox what mounts cannot: binds again what is replaced from outside, answers
// triggers that come into being, and saves copied files back. Its companions must be called on
// `loop`'s thread, and must not outlive it.
class FileGuards {
 public:
  FileGuards(EventLoop& loop, const Host& host, AuditSink& audit, const MountHelper& helper)
      : host_(host), audit_(audit), helper_(helper), directories_(loop) {}

  // Watches from now on, so that nothing is missed while the launcher mounts. With `resumed`,
  // from the companions' start.
  std::vector<std::unique_ptr<Companion>> Guard(const std::shared_ptr<const Spec>& spec,
                                                MountPlan plan, bool resumed);

  // What was found in `project` since its last launch.
  std::vector<std::string> TakeReports(const std::string& project);

  // For the guards themselves.
  const Host& host() const { return host_; }
  AuditSink& audit() const { return audit_; }
  const MountHelper& helper() const { return helper_; }
  DirectoryWatch& directories() { return directories_; }
  void KeepReport(const std::string& project, std::string report);

  // Watches the directory that holds `path`, or would. Throws UserError if the user is out of
  // watches.
  void WatchAround(const Spec& spec, const std::string& path,
                   const std::shared_ptr<DirectoryWatch::Listener>& listener);

  // For when a directory on the way may be new. It reports a failure, and does not throw.
  void WatchAgain(const Spec& spec, FileGuard& guard);

 private:
  const Host& host_;
  AuditSink& audit_;
  const MountHelper& helper_;
  DirectoryWatch directories_;
  std::mutex mutex_;
  std::map<std::string, std::vector<std::string>> reports_;
};

// A companion that is told of changes to the directories that it watches.
class FileGuard : public Companion,
                  public DirectoryWatch::Listener,
                  public std::enable_shared_from_this<FileGuard> {
 public:
  virtual void Watch() = 0;
};

std::shared_ptr<FileGuard> MakeMountRepairer(FileGuards& guards, std::shared_ptr<const Spec> spec,
                                             MountPlan plan);
std::shared_ptr<FileGuard> MakeTriggerWatch(FileGuards& guards, std::shared_ptr<const Spec> spec);
std::shared_ptr<FileGuard> MakeCopySaver(FileGuards& guards, std::shared_ptr<const Spec> spec,
                                         const MountPlan::Paths& files);

}  // namespace agentjail
