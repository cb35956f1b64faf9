#include "daemon/http/relay/http2_session.h"

#include <nghttp2/nghttp2.h>

#include <utility>

#include "daemon/http/relay/http1_parser.h"

namespace agentjail {
namespace {

constexpr uint32_t kMostStreams = 256;
constexpr int32_t kStreamWindow = 2 << 20;
constexpr int32_t kConnectionWindow = 16 << 20;
constexpr size_t kWriteBatch = size_t{128} << 10;
constexpr size_t kMostQueuedFrames = 4096;
constexpr size_t kFrameHeaderSize = 9;
constexpr size_t kFieldOverhead = 32;  // As HPACK counts it.

std::vector<nghttp2_nv> ToPairs(Headers& headers) {
  std::vector<nghttp2_nv> pairs;
  for (Header& header : headers) {
    pairs.push_back({reinterpret_cast<uint8_t*>(header.name.data()),
                     reinterpret_cast<uint8_t*>(header.value.data()), header.name.size(),
                     header.value.size(), NGHTTP2_NV_FLAG_NONE});
  }
  return pairs;
}

bool EndsStream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_HEADERS || frame.hd.type == NGHTTP2_DATA) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

struct Http2Session::Callbacks {
  // Lets nghttp2 call `kStep`, keeping for later any exception, which must not cross C.
  template <auto kStep, typename Result = int, typename... Arguments>
  static Result Guard(void* user, Arguments... arguments) noexcept {
    Http2Session& self = *static_cast<Http2Session*>(user);
    try {
      return kStep(self, arguments...);
    } catch (const std::exception&) {
      self.failure_ = std::current_exception();
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  }

  static int Begin(Http2Session& self, int32_t id) {
    self.streams_.try_emplace(id);
    return 0;
  }

  static int Field(Http2Session& self, int32_t id, std::string_view name, std::string_view value) {
    StreamState& stream = self.streams_.at(id);
    stream.arriving_bytes += name.size() + value.size() + kFieldOverhead;
    if (stream.arriving_bytes > kLargestHead) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream.arriving.push_back({std::string(name), std::string(value)});
    return 0;
  }

  static int Data(Http2Session& self, int32_t id, std::string_view data) {
    self.listener_.OnData(self.side_, id, data);
    return 0;
  }

  static int Received(Http2Session& self, const nghttp2_frame* frame) {
    const int32_t id = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_GOAWAY) self.listener_.OnGoAway(self.side_);
    if (!self.IsOpen(id)) return 0;
    if (frame->hd.type == NGHTTP2_HEADERS) {
      StreamState& stream = self.streams_.at(id);
      stream.arriving_bytes = 0;
      self.listener_.OnHeaders(self.side_, id, std::exchange(stream.arriving, {}),
                               EndsStream(*frame));
    }
    if (EndsStream(*frame)) self.listener_.OnEnd(self.side_, id);
    return 0;
  }

  static int Sent(Http2Session& self, const nghttp2_frame* frame) {
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != kNoError) {
      throw MalformedHttp(ErrorName(frame->goaway.error_code));
    }
    if (EndsStream(*frame)) self.listener_.OnEndSent(self.side_, frame->hd.stream_id);
    return 0;
  }

  static int Closed(Http2Session& self, int32_t id, uint32_t code) {
    self.CloseStream(id, code);
    return 0;
  }

  static ssize_t SizeData(Http2Session& self, int32_t id, size_t room, uint32_t* flags) {
    if (!self.IsOpen(id)) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    StreamState& stream = self.streams_.at(id);
    const size_t size = std::min(room, stream.unsent_bytes);
    if (size == 0 && !stream.ends) return NGHTTP2_ERR_DEFERRED;
    if (size > 0) *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (size == stream.unsent_bytes && stream.ends) {
      *flags |= NGHTTP2_DATA_FLAG_EOF;
      if (!stream.trailers.empty()) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        const auto pairs = ToPairs(stream.trailers);
        nghttp2_submit_trailer(self.session_, id, pairs.data(), pairs.size());
      }
    }
    return static_cast<ssize_t>(size);
  }

  static int WriteData(Http2Session& self, int32_t id, std::string_view header, size_t size) {
    self.batch_ += header;
    self.MoveToBatch(self.streams_.at(id), size);
    self.listener_.OnDataGone(self.side_, id, size);
    return self.batch_.size() >= kWriteBatch ? NGHTTP2_ERR_PAUSE : 0;
  }

  static std::string_view View(const uint8_t* bytes, size_t size) {
    return {reinterpret_cast<const char*>(bytes), size};
  }

  static const nghttp2_data_provider* Body(bool ends) {
    static const nghttp2_data_provider body{.read_callback = [](auto*, int32_t id, uint8_t*,
                                                                size_t room, uint32_t* flags, auto*,
                                                                void* user) {
      return Guard<SizeData, ssize_t>(user, id, room, flags);
    }};
    return ends ? nullptr : &body;
  }

  static void Register(nghttp2_session_callbacks* table) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(
        table,
        [](auto*, auto* frame, void* user) { return Guard<Begin>(user, frame->hd.stream_id); });
    nghttp2_session_callbacks_set_on_header_callback(
        table, [](auto*, auto* frame, auto* name, size_t name_size, auto* value, size_t value_size,
                  uint8_t, void* user) {
          return Guard<Field>(user, frame->hd.stream_id, View(name, name_size),
                              View(value, value_size));
        });
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
        table, [](auto*, uint8_t, int32_t id, auto* data, size_t size, void* user) {
          return Guard<Data>(user, id, View(data, size));
        });
    nghttp2_session_callbacks_set_on_frame_recv_callback(
        table, [](auto*, auto* frame, void* user) { return Guard<Received>(user, frame); });
    nghttp2_session_callbacks_set_on_frame_send_callback(
        table, [](auto*, auto* frame, void* user) { return Guard<Sent>(user, frame); });
    nghttp2_session_callbacks_set_on_stream_close_callback(
        table,
        [](auto*, int32_t id, uint32_t code, void* user) { return Guard<Closed>(user, id, code); });
    nghttp2_session_callbacks_set_send_data_callback(
        table, [](auto*, auto* frame, auto* header, size_t size, auto*, void* user) {
          return Guard<WriteData>(user, frame->hd.stream_id, View(header, kFrameHeaderSize), size);
        });
  }
};

std::string Http2Session::ErrorName(uint32_t code) { return nghttp2_http2_strerror(code); }

Http2Session::Http2Session(Side side, Listener& listener, Budget& buffers)
    : side_(side), listener_(listener), buffers_(buffers) {
  nghttp2_session_callbacks* table = nullptr;
  nghttp2_option* options = nullptr;
  bool made = false;
  if (nghttp2_session_callbacks_new(&table) == 0 && nghttp2_option_new(&options) == 0) {
    Callbacks::Register(table);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 2 * kLargestHead);
    const auto make = side == kClient ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
    made = make(&session_, table, this, options) == 0;
  }
  nghttp2_session_callbacks_del(table);
  nghttp2_option_del(options);
  if (!made) throw std::bad_alloc();

  std::vector<nghttp2_settings_entry> settings = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostStreams},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kStreamWindow}};
  if (side == kServer) settings.push_back({NGHTTP2_SETTINGS_ENABLE_PUSH, 0});
  nghttp2_submit_settings(session_, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, NGHTTP2_FLAG_NONE, 0, kConnectionWindow);
}

Http2Session::~Http2Session() {
  nghttp2_session_del(session_);
  for (const auto& [id, stream] : streams_) buffers_.Return(stream.unsent_bytes);
}

void Http2Session::ThrowIfFailed(long result) {
  if (failure_) std::rethrow_exception(failure_);
  if (result < 0) throw MalformedHttp(nghttp2_strerror(static_cast<int>(result)));
}

void Http2Session::Receive(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  ThrowIfFailed(nghttp2_session_mem_recv(session_, data, bytes.size()));
  if (nghttp2_session_get_outbound_queue_size(session_) > kMostQueuedFrames) {
    throw MalformedHttp("it sends and does not read");
  }
}

std::string_view Http2Session::Produce() {
  batch_.clear();
  for (ssize_t size = 1; size > 0 && batch_.size() < kWriteBatch;) {
    const uint8_t* frame = nullptr;
    size = nghttp2_session_mem_send(session_, &frame);
    ThrowIfFailed(size);
    if (size > 0) batch_ += Callbacks::View(frame, size);
  }
  return batch_;
}

int32_t Http2Session::SendRequest(Headers& headers, bool ends) {
  if (nghttp2_session_get_outbound_queue_size(session_) > kMostQueuedFrames / 2) return 0;
  const auto pairs = ToPairs(headers);
  const int32_t id = nghttp2_submit_request(session_, nullptr, pairs.data(), pairs.size(),
                                            Callbacks::Body(ends), nullptr);
  if (id > 0) streams_.try_emplace(id);
  return std::max(id, 0);
}

void Http2Session::SendInterimResponse(int32_t stream, Headers& headers) {
  if (!IsOpen(stream) || nghttp2_session_get_outbound_queue_size(session_) > kMostStreams) return;
  const auto pairs = ToPairs(headers);
  nghttp2_submit_headers(session_, 0, stream, nullptr, pairs.data(), pairs.size(), nullptr);
}

void Http2Session::SendResponse(int32_t stream, Headers& headers, bool ends) {
  if (!IsOpen(stream)) return;
  const auto pairs = ToPairs(headers);
  nghttp2_submit_response(session_, stream, pairs.data(), pairs.size(), Callbacks::Body(ends));
}

bool Http2Session::SendData(int32_t stream, std::string_view data) {
  if (data.empty() || !IsOpen(stream)) return true;
  if (!buffers_.Take(data.size())) {
    listener_.OnDataGone(side_, stream, data.size());
    return false;
  }
  StreamState& state = streams_.at(stream);
  constexpr size_t kSmallPiece = 1024;
  if (state.unsent.empty() || state.unsent.back().size() >= kSmallPiece)
    state.unsent.emplace_back();
  state.unsent.back() += data;
  state.unsent_bytes += data.size();
  nghttp2_session_resume_data(session_, stream);
  return true;
}

void Http2Session::SendEnd(int32_t stream, Headers trailers) {
  if (!IsOpen(stream)) return;
  streams_.at(stream).ends = true;
  streams_.at(stream).trailers = std::move(trailers);
  nghttp2_session_resume_data(session_, stream);
}

void Http2Session::Reset(int32_t stream, uint32_t code) {
  if (IsOpen(stream)) nghttp2_submit_rst_stream(session_, NGHTTP2_FLAG_NONE, stream, code);
}

void Http2Session::OpenWindow(int32_t stream, size_t size) {
  nghttp2_session_consume(session_, stream, size);
}

void Http2Session::GoAway() {
  const int32_t last = nghttp2_session_get_last_proc_stream_id(session_);
  nghttp2_submit_goaway(session_, NGHTTP2_FLAG_NONE, last, kNoError, nullptr, 0);
}

bool Http2Session::IsFinished() const { return !nghttp2_session_want_read(session_); }

void Http2Session::MoveToBatch(StreamState& stream, size_t size) {
  stream.unsent_bytes -= size;
  buffers_.Return(size);
  while (size > 0) {
    const auto piece = std::string_view(stream.unsent.front()).substr(stream.sent_of_first, size);
    batch_ += piece;
    size -= piece.size();
    stream.sent_of_first += piece.size();
    if (stream.sent_of_first < stream.unsent.front().size()) break;
    stream.unsent.pop_front();
    stream.sent_of_first = 0;
  }
}

void Http2Session::CloseStream(int32_t stream, uint32_t code) {
  if (!IsOpen(stream)) return;
  const size_t dropped = streams_.extract(stream).mapped().unsent_bytes;
  buffers_.Return(dropped);
  listener_.OnDataGone(side_, stream, dropped);
  listener_.OnClose(side_, stream, code);
}

void Http2Session::CloseStreams() {
  while (!streams_.empty()) CloseStream(streams_.begin()->first, NGHTTP2_INTERNAL_ERROR);
}

}  // namespace agentjail
