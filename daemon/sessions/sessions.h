#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/sessions/claims.h"
#include "policy/spec.h"

namespace agentjail {

class AuditSink;
class Sandboxes;
struct Sandbox;

namespace v1 {
class Session;
class SessionChanges;
class SessionList;
class SessionQuery;
class SessionReview;
class StoredSession;
}  // namespace v1

namespace sessions {
struct Places;
}

// This machine's sessions (docs/sessions.md). Safe to call from any thread; calls block, and
// throw UserError.
class Sessions {
 public:
  Sessions(std::string home, std::string state_directory, const Host& host, AuditSink& audit);
  ~Sessions();

  // Call before any of the others.
  void Start(Sandboxes& sandboxes);

  // The steps of a launch, in their order. Without a session they do nothing.
  void FindProject(const Sandbox& sandbox, Spec& spec) const;
  void Enter(Sandbox& sandbox, Spec& spec, bool resumed);  // Once the tier is chosen.
  const Host& HostOf(const Spec& spec);                    // It lasts as long as this object.
  static void Continue(Spec& spec);                        // Once the agent is known.

  v1::SessionList List(const v1::SessionQuery& query);
  v1::Session Stop(const v1::SessionQuery& query);
  v1::Session Delete(const v1::SessionQuery& query);
  v1::SessionChanges Diff(const v1::SessionReview& review);
  v1::SessionChanges Apply(const v1::SessionReview& review);
  v1::SessionChanges Undo(const v1::SessionReview& review);

  // The start of the IDs of its sandboxes if `name` names a session, and else `name` itself.
  std::string AuditPrefix(const std::string& name) const;

 private:
  // Held while a session's base, store or applies are in use.
  struct DirectoryLock {
    std::mutex mutex;
    std::atomic<bool> closing = false;
  };

  std::string DirectoryOf(const std::string& name) const;
  v1::StoredSession Require(const std::string& name) const;
  v1::Session Describe(const std::string& name, const v1::SessionQuery& query);
  v1::StoredSession Create(const Sandbox& sandbox, Spec& spec);
  sessions::Places PlacesOf(const std::string& name, const std::string& project) const;
  sessions::Places PlacesOf(const v1::SessionReview& review) const;
  std::shared_ptr<const Spec> PreviewIn(const std::string& project,
                                        const v1::SessionReview& review) const;
  std::shared_ptr<DirectoryLock> LockOf(const std::string& directory);
  void InBackground(std::function<void()> work);
  void Record(const std::string& rule, const v1::SessionReview& review,
              const v1::SessionChanges& changes);

  const std::string home_;
  const std::string state_directory_;
  const Host& host_;
  AuditSink& audit_;
  Sandboxes* sandboxes_ = nullptr;
  sessions::Claims claims_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<DirectoryLock>> locks_;
  std::map<std::pair<std::string, std::string>, std::unique_ptr<Host>> hosts_;
  std::list<std::future<void>> background_;
};

// Throws UserError if the project of `spec` is a shared directory, or overlaps HOME or our state.
void RequireCopyable(const Spec& spec);

}  // namespace agentjail
