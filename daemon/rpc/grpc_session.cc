#include "daemon/rpc/grpc_session.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/percent.h"

namespace agentjail {
namespace {

constexpr size_t kGrpcPrefixBytes = 5;  // A compression flag and a big-endian length.
constexpr uint32_t kMaxGrpcStreams = 8;
constexpr int32_t kGrpcWindowBytes = 1 << 20;
constexpr size_t kMaxMethodBytes = 200;

// It travels in a header, and clients refuse long ones.
constexpr size_t kMaxGrpcErrorBytes = 2000;

nghttp2_nv GrpcHeader(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

std::string_view AsText(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

struct GrpcSession::Callbacks {
  static GrpcSession& Self(void* user) { return *static_cast<GrpcSession*>(user); }

  static int OnBeginHeaders(nghttp2_session*, const nghttp2_frame* frame, void* user) {
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) Self(user).streams_[frame->hd.stream_id];
    return 0;
  }

  static int OnHeader(nghttp2_session*, const nghttp2_frame* frame, const uint8_t* name,
                      size_t name_size, const uint8_t* value, size_t value_size, uint8_t,
                      void* user) {
    Stream* stream = Self(user).Unanswered(frame->hd.stream_id);
    if (stream != nullptr && AsText(name, name_size) == ":path") {
      stream->call.method = AsText(value, value_size).substr(0, kMaxMethodBytes);
    }
    return 0;
  }

  static int OnData(nghttp2_session*, uint8_t, int32_t id, const uint8_t* data, size_t size,
                    void* user) {
    Self(user).AddData(id, AsText(data, size));
    return 0;
  }

  static int OnFrame(nghttp2_session*, const nghttp2_frame* frame, void* user) {
    const bool may_end = frame->hd.type == NGHTTP2_DATA || frame->hd.type == NGHTTP2_HEADERS;
    if (may_end && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) {
      Self(user).EndRequest(frame->hd.stream_id);
    }
    return 0;
  }

  static int OnClose(nghttp2_session*, int32_t id, uint32_t, void* user) {
    if (auto stream = Self(user).streams_.extract(id)) Self(user).Release(stream.mapped());
    std::erase(Self(user).whole_, id);
    return 0;
  }

  static ssize_t ProvideReply(nghttp2_session* session, int32_t id, uint8_t* buffer,
                              size_t capacity, uint32_t* flags, nghttp2_data_source* source,
                              void*) {
    Stream& stream = *static_cast<Stream*>(source->ptr);
    const size_t count = stream.reply.copy(reinterpret_cast<char*>(buffer), capacity, stream.sent);
    stream.sent += count;
    if (stream.sent == stream.reply.size()) {
      *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
      const nghttp2_nv status = GrpcHeader("grpc-status", "0");
      nghttp2_submit_trailer(session, id, &status, 1);
    }
    return static_cast<ssize_t>(count);
  }

  static nghttp2_session* NewSession(GrpcSession* self) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    nghttp2_session* session = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
      nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, OnBeginHeaders);
      nghttp2_session_callbacks_set_on_header_callback(callbacks, OnHeader);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, OnData);
      nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, OnFrame);
      nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, OnClose);
      nghttp2_option_set_no_closed_streams(options, 1);
      if (nghttp2_session_server_new2(&session, callbacks, self, options) != 0) session = nullptr;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    if (session == nullptr) throw std::bad_alloc();
    return session;
  }
};

GrpcSession::GrpcSession(std::atomic<size_t>& held_bytes)
    : held_bytes_(held_bytes), session_(Callbacks::NewSession(this), nghttp2_session_del) {
  const std::array<nghttp2_settings_entry, 2> settings = {
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxGrpcStreams},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kGrpcWindowBytes}}};
  nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_.get(), NGHTTP2_FLAG_NONE, 0, kGrpcWindowBytes);
}

GrpcSession::~GrpcSession() {
  for (auto& [id, stream] : streams_) Release(stream);
}

void GrpcSession::Receive(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  broken_ = broken_ || nghttp2_session_mem_recv(session_.get(), data, bytes.size()) < 0;
}

const GrpcCall* GrpcSession::NextCall() const {
  return broken_ || whole_.empty() ? nullptr : &streams_.at(whole_.front()).call;
}

void GrpcSession::Answer(const GrpcAnswer& answer) {
  const int32_t id = whole_.front();
  whole_.pop_front();
  Respond(id, answer);
}

std::string GrpcSession::TakeOutput() {
  std::string output;
  for (const uint8_t* data = nullptr; !broken_;) {
    const ssize_t size = nghttp2_session_mem_send(session_.get(), &data);
    broken_ = size < 0;
    if (size <= 0) break;
    output += AsText(data, size);
  }
  return output;
}

bool GrpcSession::IsOpen() const {
  return !broken_ && nghttp2_session_want_read(session_.get()) != 0;
}

GrpcSession::Stream* GrpcSession::Unanswered(int32_t id) {
  const auto found = streams_.find(id);
  return found == streams_.end() || found->second.answered ? nullptr : &found->second;
}

void GrpcSession::AddData(int32_t id, std::string_view data) {
  Stream* stream = Unanswered(id);
  if (stream == nullptr) return;
  if (std::string& prefix = stream->prefix; prefix.size() < kGrpcPrefixBytes) {
    const size_t taken = std::min(data.size(), kGrpcPrefixBytes - prefix.size());
    prefix += data.substr(0, taken);
    data.remove_prefix(taken);
    if (prefix.size() < kGrpcPrefixBytes) return;
    if (prefix[0] != 0) return Respond(id, {GrpcAnswer::kInvalidArgument, "send it uncompressed"});
    size_t length = 0;
    for (const unsigned char byte : prefix.substr(1)) length = length << 8 | byte;
    if (length > kMaxRequestBytes) {
      return Respond(id, {GrpcAnswer::kResourceExhausted, "a request may hold 16 MiB; send less"});
    }
    stream->length = length;
    if ((held_bytes_ += length) > kMaxHeldBytes) {
      return Respond(id, {GrpcAnswer::kResourceExhausted,
                          "a sandbox may have 32 MiB of requests under way; try again"});
    }
    stream->call.message.reserve(length);
  }
  if (stream->call.message.size() + data.size() > stream->length) {
    return Respond(id, {GrpcAnswer::kInvalidArgument, "the request is longer than it declares"});
  }
  stream->call.message += data;
}

void GrpcSession::EndRequest(int32_t id) {
  const Stream* stream = Unanswered(id);
  if (stream == nullptr) return;
  if (stream->prefix.size() < kGrpcPrefixBytes || stream->call.message.size() < stream->length) {
    return Respond(id, {GrpcAnswer::kInvalidArgument, "the request is cut short"});
  }
  if (std::ranges::count(whole_, id) == 0) whole_.push_back(id);
}

void GrpcSession::Respond(int32_t id, const GrpcAnswer& answer) {
  Stream& stream = streams_.at(id);
  stream.answered = true;
  Release(stream);
  std::erase(whole_, id);
  const bool ok = answer.status == GrpcAnswer::kOk;
  const std::string status = std::to_string(answer.status);
  const std::string error =
      ok ? "" : EncodeGrpcMessage(std::string_view(answer.content).substr(0, kMaxGrpcErrorBytes));
  const std::array headers = {GrpcHeader(":status", "200"),
                              GrpcHeader("content-type", "application/grpc"),
                              GrpcHeader("grpc-status", status), GrpcHeader("grpc-message", error)};
  if (!ok) {
    nghttp2_submit_response(session_.get(), id, headers.data(), headers.size(), nullptr);
    return;
  }
  stream.reply.assign(1, '\0');
  for (const int shift : {24, 16, 8, 0}) {
    stream.reply += static_cast<char>(answer.content.size() >> shift);
  }
  stream.reply += answer.content;
  // A caller may leave its replies unread, so they count too.
  held_bytes_ += stream.length = stream.reply.size();
  const nghttp2_data_provider body{.source = {.ptr = &stream},
                                   .read_callback = Callbacks::ProvideReply};
  nghttp2_submit_response(session_.get(), id, headers.data(), 2, &body);
}

void GrpcSession::Release(Stream& stream) {
  held_bytes_ -= std::exchange(stream.length, 0);
  std::string().swap(stream.call.message);
}

}  // namespace agentjail
