#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "client/ctl/cloud/process.h"
#include "client/ctl/output.h"

namespace agentjail::cloud {

using ctl::Json;
using Words = std::vector<std::string>;

// The object is there already, or has changed since it was read.
struct Conflict : UserError {
  using UserError::UserError;
};

// The pod has ended, though the cluster had not yet said so.
struct PodEnded : UserError {
  using UserError::UserError;
};

// The member at a JSON pointer, or null.
const Json& At(const Json& value, const std::string& pointer);
std::string TextAt(const Json& value, const std::string& pointer);
double NumberAt(const Json& value, const std::string& pointer);

// One namespace, through the user's kubectl. A failure is a UserError that has the remedy.
class Cluster {
 public:
  explicit Cluster(const std::string& name_space);

  // Whether the user has a kubeconfig at all.
  static bool IsConfigured();

  // Those of the objects that exist.
  std::vector<Json> Get(const Words& selection, int patience_seconds = 30) const;

  // In order. Returns them as they were stored.
  std::vector<Json> Create(const std::vector<Json>& objects) const;

  // Throws Conflict unless `object` is as it was read.
  Json Annotate(const Json& object, const std::string& name, const Json& value) const;

  // Each is KIND/NAME, and may be absent.
  void Delete(const Words& objects, bool wait) const;

  // Each line of its output is a watch event, starting with the pod as it is now.
  std::unique_ptr<Process> WatchPod(const std::string& pod) const;

  // Runs `agentjailctl pod WORDS` there.
  std::unique_ptr<Process> Exec(const std::string& pod, const Words& words,
                                bool own_group = false) const;

  // Waits for one of those two, and returns the rest of its output.
  std::string Finish(Process& kubectl) const;

 private:
  std::unique_ptr<Process> Start(Words words, bool own_group = false) const;
  std::vector<Json> Run(Words words, const std::string& input, int patience_seconds) const;
  [[noreturn]] void Explain(const std::string& errors) const;

  const std::string namespace_;
};

}  // namespace agentjail::cloud
