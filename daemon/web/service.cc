#include "daemon/web/service.h"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <limits>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "daemon/web/site.h"
#include "proto/ui.grpc.pb.h"

namespace agentjail {
namespace {

constexpr auto kUseCheckPeriod = std::chrono::seconds(5);

class UiService final : public v1::Ui::Service {
 public:
  UiService(Daemon& daemon, Gate& gate) : daemon_(daemon), gate_(gate) {}

  ~UiService() override {
    CloseSite();
    if (thread_.joinable()) thread_.join();
  }

  grpc::Status Open(grpc::ServerContext* context, const v1::OpenUiRequest* request,
                    v1::UiLink* link) override {
    return gate_.FromOutside(*context, [&](const Caller&) {
      std::unique_lock lock(mutex_);
      closed_.wait(lock, [&] { return !closing_; });
      OpenSite(request->port());
      link->set_url(site_->MakeLink());
      link->set_file(site_->link_file());
      link->set_valid_seconds(std::chrono::seconds(web::kTicketLife).count());
    });
  }

  grpc::Status Close(grpc::ServerContext* context, const v1::CloseUiRequest*,
                     v1::CloseUiReply* reply) override {
    return gate_.FromOutside(*context, [&](const Caller&) { reply->set_was_open(CloseSite()); });
  }

 private:
  // Needs `mutex_`.
  void OpenSite(uint32_t port) {
    if (port > std::numeric_limits<uint16_t>::max()) throw UserError("a port is at most 65535");
    if (site_ && port != 0 && port != site_->server().port()) {
      throw UserError("the page is served on port " + std::to_string(site_->server().port()) +
                      " already; first run: agentjailctl ui --stop");
    }
    if (site_) return;
    if (thread_.joinable()) thread_.join();
    auto site = std::make_unique<web::Site>(daemon_, port);
    thread_ = std::thread([this, &served = *site] { Serve(served); });
    site_ = std::move(site);
    spdlog::info("the page is served on port {}", site_->server().port());
  }

  bool CloseSite() {
    std::unique_lock lock(mutex_);
    if (!site_) return false;
    closing_ = true;
    site_->server().Interrupt();
    closed_.wait(lock, [&] { return !closing_; });
    return true;
  }

  void Serve(web::Site& site) {
    std::unique_lock lock(mutex_);
    while (!closing_ && site.IsInUse()) {
      lock.unlock();
      try {
        site.server().ServeFor(kUseCheckPeriod);
        lock.lock();
      } catch (const std::exception& error) {
        spdlog::error("the page's server failed: {}", error.what());
        lock.lock();
        break;
      }
    }
    site_.reset();
    closing_ = false;
    closed_.notify_all();
    spdlog::info("the page is no longer served");
  }

  Daemon& daemon_;
  Gate& gate_;
  std::mutex mutex_;
  std::condition_variable closed_;
  std::unique_ptr<web::Site> site_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeUiService(Daemon& daemon, Gate& gate) {
  return std::make_unique<UiService>(daemon, gate);
}

}  // namespace agentjail
