#include "daemon/http/browser.h"

#include "base/browser.h"
#include "base/browser_command.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/host/desktop.h"
#include "daemon/host/user_programs.h"
#include "daemon/http/message.h"
#include "daemon/http/request_rules.h"
#include "policy/network/judge_host.h"

namespace agentjail {
namespace {

constexpr size_t kPagesAMinute = 10;

void CheckPage(const Spec& spec, std::string_view text) {
  const auto url = ParseUrl(text);
  if (text.size() > kLongestBrowserUrl || !url || !url->tls || !url->userinfo.empty()) {
    throw UserError("only a plain https URL opens outside the sandbox");
  }
  if (IsLoopbackHost(url->host)) throw UserError("a page of this machine does not open outside");
  const HostVerdict verdict = JudgeHost(spec, url->host, url->port);
  if (!verdict.allowed) {
    throw UserError(verdict.reason + (verdict.remedy.empty() ? "" : "; run: " + verdict.remedy));
  }
  const std::string target = url->target.substr(0, url->target.find('#'));
  const Head request{.method = "GET", .target = target.starts_with('/') ? target : "/" + target};
  if (auto refusal = JudgeRequest(spec.policy->network, url->host, url->port, request)) {
    throw UserError(refusal->reason);
  }
}

}  // namespace

void Browser::Start(const Spec& spec, const Host& host, std::string_view url) {
  const auto now = std::chrono::steady_clock::now();
  while (!recent_.empty() && now - recent_.front() > std::chrono::minutes(1)) recent_.pop_front();
  if (recent_.size() >= kPagesAMinute) {
    throw UserError("a sandbox may open " + std::to_string(kPagesAMinute) + " pages a minute");
  }
  recent_.push_back(now);

  std::string problem;
  for (const std::string_view choice : Split(Lookup(spec.launch_environment, "BROWSER"), ':')) {
    const bool is_path =
        choice.starts_with('/') && ResolvePath(host, choice).kind == NodeKind::kFile;
    try {
      return StartOutside(spec, host,
                          is_path
                              ? std::vector{std::string(choice), std::string(url)}
                              : BrowserCommand(Trim(choice).empty() ? UrlOpener() : choice, url));
    } catch (const UserError& error) {
      problem = error.what();
    }
  }
  throw UserError(problem + "; set BROWSER before the launch, or open the URL yourself");
}

std::string Browser::Open(const Spec& spec, const Host& host, AuditSink& audit,
                          std::string_view url) {
  std::string problem;
  try {
    CheckPage(spec, url);
    Start(spec, host, url);
  } catch (const UserError& error) {
    problem = Printable(error.what());
  }
  audit.RecordSoon({.session = spec.id,
                    .kind = "net",
                    .verdict = problem.empty() ? "allow" : "deny",
                    .rule = kBrowserRule,
                    .subject = "open " + std::string(PathOf(url).substr(0, 2048)),
                    .reason = problem.empty() ? "opened in the browser outside" : problem});
  return problem;
}

}  // namespace agentjail
