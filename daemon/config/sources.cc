#include "daemon/config/sources.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/environment.h"
#include "base/error.h"
#include "base/path.h"
#include "base/state.h"
#include "base/text.h"
#include "daemon/config/policy_fetcher.h"
#include "daemon/config/preferences.h"
#include "daemon/config/trust.h"
#include "policy/config/encoding.h"
#include "proto/launch.pb.h"

namespace agentjail {
namespace {

bool IsYamlName(std::string_view name) {
  const std::string lower = ToLower(name);
  return lower.ends_with(".yaml") || lower.ends_with(".yml");
}

class SourceReader {
 public:
  SourceReader(const std::string& home, Inputs& inputs) : home_(home), inputs_(inputs) {}

  PolicySources Take() { return std::move(sources_); }

  // Passing over a file that is nearly named right would drop its denials without a word.
  void RefuseMisnamed(const std::string& path, const std::string& user_file) {
    const std::string other = JoinPath(ParentOf(path), "policy.yml");
    inputs_.Note(other);
    std::error_code absent;
    if (other == user_file || !std::filesystem::exists(other, absent) ||
        std::filesystem::equivalent(other, path, absent)) {
      return;
    }
    throw UserError(Name(other) + ": only policy.yaml is read; rename it, or merge it into that");
  }

  void ReadUser(const PolicyRequest& request) {
    if (!request.user_file_was_named) RefuseMisnamed(request.user_file, request.user_file);
    if (!ReadLayer(request.user_file, Layer::kUser) && request.user_file_was_named) {
      throw UserError(request.user_file + ": no such policy file; correct the path");
    }
  }

  void ReadProject(const std::string& path, const std::string& project) {
    // An agent can make such a link, and an error would quote the file that it leads to.
    inputs_.Note(path);
    std::error_code absent;
    const std::string real = std::filesystem::canonical(path, absent);
    if (!absent && !Contains(project, real)) {
      throw UserError(Name(path) +
                      ": is a link that leaves the project; put the file itself there");
    }
    if (!ReadLayer(path, Layer::kProject)) return;
    const std::string name = Name(TrustFile(home_));
    try {
      auto records = ParseTrustRecords(inputs_.Read(TrustFile(home_), name).value_or(""), name);
      sources_.layers.back().trusted = records[path] == sources_.files.back().sha256;
    } catch (const UserError& error) {
      sources_.notices.emplace_back(error.what());  // Nothing is trusted then, which is safe.
    }
  }

  void ReadOverride(const PolicyRequest::Override& setting) {
    sources_.layers.push_back(
        setting.key.empty() ? ParseVariable(setting.name, setting.value)
                            : ParseSetting(setting.key, setting.value, Layer::kFlag, setting.name));
  }

  void ReadManaged(const ManagedLocation& managed, PolicyFetcher& fetcher) {
    const size_t first = sources_.layers.size();
    for (const std::string& path : ManagedFiles(managed)) ReadLayer(path, Layer::kManaged);
    std::vector<PolicyServer> servers;
    for (size_t i = first; i < sources_.layers.size(); ++i) {
      if (auto server = PolicyServerOf(sources_.layers[i])) servers.push_back(std::move(*server));
    }
    fetcher.Follow(servers);
    for (const PolicyServer& server : servers) ReadSigned(server, fetcher);
  }

  void ReadPacks() {
    const std::string directory = JoinPath(StateDirectory(home_), "rules");
    for (const std::string& file : inputs_.List(directory, Name(directory))) {
      const std::string path = JoinPath(directory, file);
      if (file.ends_with(".rego")) {
        sources_.notices.push_back(Name(path) +
                                   ": Rego is not evaluated; rewrite it as a YAML rule pack");
      }
      const auto bytes = IsYamlName(file) ? inputs_.Read(path, Name(path)) : std::nullopt;
      if (!bytes) continue;
      sources_.packs.push_back({Name(path), Decode(*bytes).text});
      sources_.files.push_back({path, ContentHash(*bytes)});
    }
  }

 private:
  std::string Name(const std::string& path) const { return AbbreviateHome(path, home_); }

  bool ReadLayer(const std::string& path, Layer layer) {
    const auto bytes = inputs_.Read(path, Name(path));
    if (!bytes) return false;
    const bool preferences = layer == Layer::kManaged && path.ends_with(".plist");
    sources_.layers.push_back(preferences ? ParsePreferences(*bytes, Name(path))
                                          : ParseLayer(*bytes, layer, Name(path)));
    sources_.files.push_back({path, ContentHash(*bytes)});
    return true;
  }

  // Returns whether `path` exists. Anything in doubt stops every launch.
  bool CheckManaged(const std::string& path, uid_t owner) {
    inputs_.Note(path);
    struct stat status = {};
    const int error = lstat(path.c_str(), &status) == 0 ? 0 : errno;
    if (error == ENOENT) return false;
    std::string fault;
    if (error != 0) {
      fault = std::string("cannot be read (") + std::strerror(error) + ")";
    } else if (S_ISLNK(status.st_mode)) {
      fault = "is a link";
    } else if (status.st_uid != owner) {
      fault = "is not owned by root";
    } else if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
      fault = "is writable by others than root";
    } else if (access(path.c_str(), S_ISDIR(status.st_mode) ? R_OK | X_OK : R_OK) != 0) {
      fault = "cannot be read";
    } else {
      return true;
    }
    throw UserError(path + " " + fault + ", so nothing is launched; managed policy must be " +
                    "root's own files with mode 644, in directories with mode 755");
  }

  std::vector<std::string> ManagedFiles(const ManagedLocation& managed) {
    std::vector<std::string> paths;
    const auto add = [&](const std::string& path) {
      if (CheckManaged(path, managed.owner)) paths.push_back(path);
    };
    for (const std::string& file : ManagedPreferenceFiles()) add(file);
    if (!CheckManaged(managed.directory, managed.owner)) return paths;
    add(JoinPath(managed.directory, "managed.yaml"));
    add(JoinPath(managed.directory, "managed.yml"));
    const std::string parts = JoinPath(managed.directory, "managed.d");
    if (!CheckManaged(parts, managed.owner)) return paths;
    for (const std::string& file : inputs_.List(parts, parts)) {
      if (IsYamlName(file) || file.ends_with(".plist")) add(JoinPath(parts, file));
    }
    return paths;
  }

  bool ReadCopy(const PolicyServer& server) {
    const std::string path = CopyPath(home_, server);
    try {
      const SignedPolicy copy = DecodeCopy(inputs_.Read(path, path, kMaxCopyBytes).value_or(""));
      sources_.layers.push_back(OpenSignedPolicy(server, copy));
      sources_.files.push_back({server.url, ContentHash(copy.text)});
      return true;
    } catch (const UserError&) {
      return false;
    }
  }

  void ReadSigned(const PolicyServer& server, PolicyFetcher& fetcher) {
    if (ReadCopy(server)) return;
    const std::string failure = fetcher.AwaitFetch(server);
    if (ReadCopy(server)) return;
    const std::string problem = "the managed policy at " + server.url + " cannot be fetched (" +
                                failure + ") and there is no good copy";
    if (!server.optional) {
      throw UserError(problem + ", so nothing is launched; connect to its network and try again");
    }
    sources_.notices.push_back(problem + ", so it is not applied");
  }

  const std::string& home_;
  Inputs& inputs_;
  PolicySources sources_;
};

std::vector<std::string> ProjectFiles(const std::string& project, std::string directory,
                                      const std::string& home) {
  std::vector<std::string> files;
  if (project.empty()) return files;
  if (!Contains(project, directory)) {
    std::error_code error;
    directory = std::filesystem::canonical(directory, error);
    if (!Contains(project, directory)) directory = project;
  }
  for (std::string_view at = directory;; at = ParentOf(at)) {
    if (at != home) files.insert(files.begin(), JoinPath(StateDirectory(at), kPolicyFile));
    if (at.size() <= project.size()) return files;
  }
}

}  // namespace

PolicyRequest MakePolicyRequest(const v1::Context& context, const std::string& project,
                                const std::string& home) {
  PolicyRequest request{
      .user_file = context.policy_file(),
      .user_file_was_named = !context.policy_file().empty(),
      .project = project,
      .project_files = ProjectFiles(project, NormalizePath(context.directory()), home)};
  if (!request.user_file_was_named) request.user_file = JoinPath(StateDirectory(home), kPolicyFile);
  std::erase(request.project_files, request.user_file);
  Environment variables;
  for (const std::string& entry : context.environment()) {
    if (IsPolicyVariable(std::string_view(entry).substr(0, entry.find('=')))) {
      AddEntry(variables, entry);
    }
  }
  for (const auto& [name, value] : variables) {
    if (!value.empty()) request.overrides.push_back({name, "", value});
  }
  for (const v1::FlagSetting& flag : context.settings()) {
    request.overrides.push_back({flag.flag(), flag.key(), flag.value()});
  }
  return request;
}

PolicySources ReadPolicySources(const PolicyRequest& request, const std::string& home,
                                const ManagedLocation& managed, PolicyFetcher& fetcher,
                                Inputs& inputs) {
  SourceReader reader(home, inputs);
  reader.ReadUser(request);
  for (const std::string& path : request.project_files) {
    reader.RefuseMisnamed(path, request.user_file);
    reader.ReadProject(path, request.project);
  }
  for (const auto& setting : request.overrides) reader.ReadOverride(setting);
  reader.ReadManaged(managed, fetcher);
  reader.ReadPacks();
  return reader.Take();
}

}  // namespace agentjail
