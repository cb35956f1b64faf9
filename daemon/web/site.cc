#include "daemon/web/site.h"

#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "daemon/web/page_files.h"

namespace agentjail::web {
namespace {

constexpr char kLinkFile[] = "ui.html";
constexpr std::string_view kBearer = "Bearer ";

auto Now() { return std::chrono::steady_clock::now(); }

Answer PageFileAnswer(const Head& request) {
  if (request.method != "GET") return TextAnswer(405, "only GET is served here");
  const std::string_view path = PathOf(request.target);
  for (const PageFile& file : PageFiles()) {
    if (file.path == (path == "/" ? "/index.html" : path)) {
      return MakeAnswer(200, file.type, std::string(file.content));
    }
  }
  return TextAnswer(404, "there is no such page");
}

}  // namespace

Site::Site(Daemon& daemon, uint16_t port)
    : link_file_(JoinPath(daemon.state_directory, kLinkFile)),
      api_(daemon),
      server_(port, [this](const Head& request) { return Respond(request); }),
      closed_to_sandboxes_(server_.port()) {}

Site::~Site() { unlink(link_file_.c_str()); }

// The ticket is in the fragment, which a browser sends to no server or proxy.
std::string Site::MakeLink() {
  std::string url = "http://127.0.0.1:" + std::to_string(server_.port()) +
                    "/#ticket=" + access_.IssueTicket(Now());
  WriteFileAtomically(link_file_,
                      "<!DOCTYPE html>\n<title>agentjail</title>\n"
                      "<meta http-equiv=\"refresh\" content=\"0; url=" +
                          url + "\">\n<a href=\"" + url + "\">Open agentjail</a>\n");
  return url;
}

bool Site::IsInUse() { return access_.AnyoneHasAccess(Now()); }

Answer Site::Respond(const Head& request) try {
  if (const auto problem = ForeignRequest(request, server_.port()))
    return TextAnswer(403, *problem);
  return request.target.starts_with("/api/") ? RespondToApi(request) : PageFileAnswer(request);
} catch (const UserError& error) {
  return TextAnswer(400, error.what());
} catch (const std::exception& error) {
  return TextAnswer(500, error.what());
}

Answer Site::RespondToApi(const Head& request) {
  std::string_view secret = FindHeader(request.headers, "authorization");
  secret = secret.starts_with(kBearer) ? secret.substr(kBearer.size()) : "";
  const std::string route = request.method + " " + std::string(PathOf(request.target));
  if (route == "POST /api/login") {
    if (const auto token = access_.Redeem(secret, Now())) {
      return MakeAnswer(200, "application/json", R"({"token":")" + *token + "\"}");
    }
  } else if (access_.Admit(secret, Now())) {
    if (route != "POST /api/leave") return api_.Call(route, Parameters(request.target));
    access_.Park(secret, Now());
    return MakeAnswer(200, "application/json", "{}");
  }
  Answer refusal = TextAnswer(401, "this needs a fresh link; run: agentjailctl ui");
  refusal.head.headers.push_back({"WWW-Authenticate", "Bearer"});
  return refusal;
}

}  // namespace agentjail::web
