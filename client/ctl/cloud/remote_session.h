#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/ctl/cloud/cluster.h"

// The cluster is the only record of a remote session: its volume claim says what it is, and its pod
// whether it is active.
namespace agentjail::cloud {

inline constexpr char kOwnerLabel[] = "app.kubernetes.io/managed-by";
inline constexpr char kRecordAnnotation[] = "agentjail/record";
inline constexpr char kUsageAnnotation[] = "agentjail/usage";
inline constexpr char kMemoryAnnotation[] = "agentjail/memory-gib";
inline constexpr int kRecordVersion = 1;

// A stored format: later releases read it.
struct Record {
  int version = kRecordVersion;
  std::string name;
  std::string id;
  bool uploaded = false;
  std::string project;  // On the machine that made it.
  Words commits;        // A clone of the project has one of these.
  std::string remote_project;
  std::string remote_directory;
  std::string agent;
  Words argv;     // Empty if it held a secret.
  Words managed;  // The keys of its Secret that are managed layers.
  bool has_login = false;
  std::string image;
  double cpus = 0;
  double memory_gib = 0;
  double storage_gib = 0;
  double idle_minutes = 0;
};
Json ToJson(const Record& record);

struct Usage {
  double compute_seconds = 0;
  double memory_gib_seconds = 0;
  double storage_gib_months = 0;
};

// The name of its claim and pod, and the start of its other objects' names.
std::string ObjectName(const std::string& session);

struct RemoteSession {
  // Throws UserError if the claim's record cannot be read.
  RemoteSession(Json its_claim, Json its_pod);

  std::string object() const { return ObjectName(record.name); }
  bool IsActive() const;
  const char* State() const;
  double Created() const;
  Usage UsageUntil(double now) const;

  Json claim;
  Json pod;  // May be null.
  Record record;
};

// What the cluster holds: one session's objects or all, and the administrator's policy.
struct Survey {
  static Survey Of(const Cluster& cluster, const std::string& name, int patience_seconds = 30);

  std::vector<RemoteSession> sessions;
  Words problems;
  std::map<std::string, std::string> policy;
};

// Each of these brings `session` up to date.
void SaveRecord(const Cluster& cluster, RemoteSession& session);

// Adds the pod's time to the usage first.
void RemovePod(const Cluster& cluster, RemoteSession& session, bool wait);

void RemoveSession(const Cluster& cluster, const std::string& name);

}  // namespace agentjail::cloud
