// The only file that knows Boost. Beast parses; its composed reads and writes are not used, since
// they would double the time that this file takes to compile.
#include "server/http_server.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <functional>
#include <list>
#include <thread>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"

namespace culet::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;
using Tcp = asio::ip::tcp;

// Closing on unread input would reset the connection, and the client could lose the answer.
constexpr std::chrono::seconds kLingerTime(5);
constexpr std::chrono::milliseconds kAcceptRetryTime(100);
// Connections over the limit that may be waiting for their refusal.
constexpr int kSpareConnections = 64;

// Older versions of Beast have a view that does not convert.
std::string_view View(boost::beast::string_view text) { return {text.data(), text.size()}; }

class Connection;

// What the connections share. Only the atomics may be touched off the server's thread.
struct Shared {
  const HttpOptions options;
  HttpHandler* handler = nullptr;
  std::unordered_set<Connection*> open;
  std::atomic<int> connections = 0;
  std::atomic<int> unanswered = 0;
  std::atomic<size_t> buffered_bytes = 0;
  std::atomic<bool> keep_alive = true;
  asio::io_context io{1};  // Last: its pending handlers own connections, which use the rest.

  bool over_budget() const { return buffered_bytes > kBufferedBodies * options.max_body_bytes; }
  void Post(std::function<void()> task) { asio::post(io, std::move(task)); }
};

// A share of the buffer limit.
class Charge {
 public:
  explicit Charge(Shared& shared) : total_(shared.buffered_bytes) {}
  ~Charge() { Set(0); }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  void Set(size_t bytes) { total_ += bytes - std::exchange(bytes_, bytes); }

 private:
  std::atomic<size_t>& total_;
  size_t bytes_ = 0;
};

// A read is pending in every phase, so that a client's leaving is noticed at once.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Shared& shared, Tcp::socket socket)
      : shared_(shared), socket_(std::move(socket)), timer_(shared.io), unsent_charge_(shared) {}

  void Start() {
    shared_.open.insert(this);
    if (++shared_.connections > shared_.options.max_connections) {
      Refuse(503, fmt::format("the server has reached its limit of {} connections",
                              shared_.options.max_connections));
    } else {
      AwaitRequest();
    }
    Read();
  }

  void Close() {
    if (closed_.exchange(true)) return;
    if (std::exchange(handed_over_, false)) --shared_.unanswered;
    shared_.open.erase(this);
    --shared_.connections;
    ErrorCode ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
    timer_.cancel();
  }

  bool closed() const { return closed_; }

  void Respond(const HttpResponse& response) {
    if (closed_) return;
    std::string text = Head(response);
    if (response.status != 204) text += fmt::format("Content-Length: {}\r\n", response.body.size());
    text += "\r\n";
    if (method_ != "HEAD") text += response.body;
    phase_ = Phase::kFinishing;
    Write(text);
  }

  void OpenStream(HttpHeaders headers, const char* ping) {
    if (closed_) return;
    ping_ = ping;
    keep_alive_ &= chunked_;
    headers.emplace_back("Cache-Control", "no-cache");
    headers.emplace_back("X-Accel-Buffering", "no");  // Or nginx holds the events back.
    if (chunked_) headers.emplace_back("Transfer-Encoding", "chunked");
    phase_ = Phase::kStreaming;
    Write(Head({.content_type = "text/event-stream", .headers = std::move(headers)}) + "\r\n");
  }

  void Send(const std::string& events) {
    if (closed_ || events.empty()) return;
    const size_t backlog = queued_.size();
    if (backlog > kMaxStreamBacklogBytes || (backlog > input_.size() && shared_.over_budget())) {
      return Close();
    }
    Write(chunked_ ? fmt::format("{:x}\r\n{}\r\n", events.size(), events) : events);
  }

  void CloseStream() {
    if (closed_) return;
    phase_ = Phase::kFinishing;
    Write(chunked_ ? "0\r\n\r\n" : "");
  }

 private:
  enum class Phase : uint8_t { kIdle, kHead, kBody, kWaiting, kStreaming, kFinishing, kLingering };

  bool receiving() const { return phase_ <= Phase::kBody; }

  void AwaitRequest() {
    phase_ = Phase::kIdle;
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(shared_.options.max_body_bytes);
    method_.clear();
    path_.clear();
    common_headers_.clear();
    WakeAt(Clock::now() + shared_.options.client_timeout);
  }

  void Read() {
    // Requests that are sent ahead of their turn wait in the socket.
    if (closed_ || reading_ || (!receiving() && unparsed_.size() > kMaxHeaderBytes)) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(input_),
                            [self = shared_from_this()](ErrorCode error, size_t count) {
                              self->Guard([&] { self->OnRead(error, count); });
                            });
  }

  void OnRead(ErrorCode error, size_t count) {
    reading_ = false;
    if (error || closed_) return Close();
    if (phase_ != Phase::kLingering) unparsed_.append(input_.data(), count);
    Parse();
    Read();
  }

  void Parse() {
    while (receiving() && !unparsed_.empty()) {
      if (phase_ == Phase::kIdle) {
        unparsed_.erase(0, unparsed_.find_first_not_of("\r\n"));  // RFC 9112, section 2.2.
        if (unparsed_.empty()) return;
        phase_ = Phase::kHead;
        WakeAt(Clock::now() + shared_.options.client_timeout);
      }
      ErrorCode error;
      unparsed_.erase(0, parser_->put(asio::buffer(unparsed_), error));
      if (error == http::error::need_more && unparsed_.size() <= kMaxHeaderBytes) return;
      if (error) return RefuseMalformed(error);
      if (phase_ == Phase::kHead && parser_->is_header_done()) OnHead();
      if (phase_ == Phase::kBody) OnBody();
    }
  }

  void RefuseMalformed(ErrorCode error) {
    if (error == http::error::body_limit) {
      Refuse(413, fmt::format("the body is over the limit of {} bytes, which --max-body sets",
                              shared_.options.max_body_bytes));
    } else if (error == http::error::header_limit || error == http::error::need_more) {
      Refuse(431, fmt::format("the headers are over the limit of {} bytes", kMaxHeaderBytes));
    } else {
      Refuse(400, fmt::format("the request is not valid HTTP/1.1: {}", error.message()));
    }
  }

  void OnHead() {
    const auto& message = parser_->get();
    const std::string_view target = View(message.target());
    method_ = View(message.method_string());
    path_ = target.substr(0, target.find('?'));
    request_ = {.method = method_, .path = path_};
    for (const auto& field : message) {
      request_.headers.emplace_back(LowerAscii(View(field.name_string())), View(field.value()));
    }
    chunked_ = message.version() >= 11;
    keep_alive_ = parser_->keep_alive();
    common_headers_ = shared_.handler->CommonHeaders(request_);

    // A proxy might find the end of such a body elsewhere than we do.
    if (message.count(http::field::transfer_encoding) > 0 &&
        (LowerAscii(request_.Header("transfer-encoding")) != "chunked" || !parser_->chunked())) {
      return Refuse(400, "the only Transfer-Encoding that is accepted is chunked");
    }
    if (const std::optional<HttpResponse> response = shared_.handler->Screen(request_)) {
      keep_alive_ &= parser_->is_done();
      return Respond(*response);
    }
    phase_ = Phase::kBody;
    body_started_ = Clock::now();
    body_charge_ = std::make_shared<Charge>(shared_);
    if (chunked_ && !parser_->is_done() &&
        LowerAscii(request_.Header("expect")) == "100-continue") {
      Write("HTTP/1.1 100 Continue\r\n\r\n");
    }
  }

  void OnBody() {
    std::string& body = parser_->get().body();
    body_charge_->Set(body.size());
    // A small request passes whatever the others hold: it may be a health check.
    if (body.size() > input_.size() && shared_.over_budget()) {
      return Refuse(503, "the server holds too many large requests; try again shortly");
    }
    if (!parser_->is_done()) {
      const auto earned = std::chrono::milliseconds(body.size() * 1000 / kMinUploadBytesPerSecond);
      return WakeAt(std::min(Clock::now(), body_started_ + earned) +
                    shared_.options.client_timeout);
    }
    request_.body = std::move(body);
    request_.charge = std::move(body_charge_);
    phase_ = Phase::kWaiting;
    handed_over_ = true;
    ++shared_.unanswered;
    shared_.handler->Handle(std::move(request_), NewExchange());
  }

  std::shared_ptr<Exchange> NewExchange();

  // After which nothing more that the client sends can be trusted to start a request.
  void Refuse(int status, const std::string& message) {
    keep_alive_ = false;
    parser_.reset();
    body_charge_.reset();
    unparsed_.clear();
    Respond(shared_.handler->Refuse(path_, status, message));
  }

  // Up to the line that gives the length.
  std::string Head(const HttpResponse& response) {
    shared_.handler->Answered(path_, response.status);
    keep_alive_ &= shared_.keep_alive;
    const std::string_view reason =
        View(http::obsolete_reason(http::int_to_status(response.status)));
    std::string text = fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\n", response.status, reason,
                                   keep_alive_ ? "keep-alive" : "close");
    if (response.status != 204) text += fmt::format("Content-Type: {}\r\n", response.content_type);
    for (const HttpHeaders* headers : {&response.headers, &std::as_const(common_headers_)}) {
      for (const auto& [name, value] : *headers) text += fmt::format("{}: {}\r\n", name, value);
    }
    return text;
  }

  void Write(const std::string& bytes) {
    queued_ += bytes;
    unsent_charge_.Set(queued_.size() + sending_.size());
    if (!writing_) Flush();
  }

  void Flush() {
    if (sent_ == sending_.size()) {
      sending_ = std::exchange(queued_, {});
      sent_ = 0;
      unsent_charge_.Set(sending_.size());
    }
    writing_ = !sending_.empty();
    if (!writing_) return OnFlushed();
    if (!receiving()) WakeAt(Clock::now() + shared_.options.client_timeout);
    socket_.async_write_some(asio::buffer(sending_) + sent_,
                             [self = shared_from_this()](ErrorCode error, size_t count) {
                               if (error || self->closed_) return self->Close();
                               self->sent_ += count;
                               self->Guard([&] { self->Flush(); });
                             });
  }

  void OnFlushed() {
    if (phase_ == Phase::kStreaming) WakeAt(Clock::now() + shared_.options.ping_interval);
    if (phase_ != Phase::kFinishing) return;
    if (std::exchange(handed_over_, false)) --shared_.unanswered;
    if (keep_alive_) {
      AwaitRequest();
      Parse();
    } else {
      phase_ = Phase::kLingering;
      unparsed_.clear();
      ErrorCode ignored;
      // NOLINTNEXTLINE(bugprone-unused-return-value)
      socket_.shutdown(Tcp::socket::shutdown_send, ignored);
      WakeAt(Clock::now() + kLingerTime);
    }
    Read();
  }

  void WakeAt(Clock::time_point time) {
    timer_.expires_at(time);
    timer_.async_wait([self = shared_from_this()](ErrorCode error) {
      // The time may have been moved after this call was queued.
      if (error || self->closed_ || Clock::now() < self->timer_.expiry()) return;
      self->Guard([&] { self->OnTimeout(); });
    });
  }

  void OnTimeout() {
    if (phase_ == Phase::kWaiting) return;
    if (phase_ == Phase::kStreaming && !writing_) return Send(ping_);
    if (phase_ != Phase::kHead && phase_ != Phase::kBody) return Close();
    Refuse(408, "the request arrived too slowly; --client-timeout sets the limit");
  }

  // One connection's failure, such as a body for which there is no memory, ends only that one.
  void Guard(const std::function<void()>& action) {
    try {
      action();
    } catch (const std::exception& error) {
      Warn("dropped a connection: {}", error.what());
      Close();
    }
  }

  Shared& shared_;
  Tcp::socket socket_;
  asio::steady_timer timer_;
  Phase phase_ = Phase::kIdle;
  std::atomic<bool> closed_ = false;

  std::array<char, 16 << 10> input_;
  std::string unparsed_;
  bool reading_ = false;
  std::optional<http::request_parser<http::string_body>> parser_;
  HttpRequest request_;
  std::shared_ptr<Charge> body_charge_;
  Clock::time_point body_started_;

  // Of the request in hand.
  std::string method_;
  std::string path_;
  HttpHeaders common_headers_;
  bool chunked_ = true;  // HTTP/1.0 has no chunks: a stream ends with its connection.
  bool keep_alive_ = false;
  const char* ping_ = "";
  bool handed_over_ = false;

  std::string sending_;  // Must stay in place while the socket writes it.
  size_t sent_ = 0;
  std::string queued_;
  bool writing_ = false;
  Charge unsent_charge_;
};

// Carries calls over to the server's thread, in order.
class PostedExchange final : public Exchange {
 public:
  PostedExchange(Shared& shared, std::shared_ptr<Connection> connection)
      : shared_(shared), connection_(std::move(connection)) {}

  // The connection's last owner must not be another thread, so this always posts.
  // NOLINTNEXTLINE(bugprone-exception-escape): posting fails only if a few bytes cannot be had.
  ~PostedExchange() override {
    shared_.Post([connection = std::move(connection_), finished = finished_.load()] {
      if (!finished) connection->Close();
    });
  }

  void Respond(HttpResponse response) override {
    if (finished_.exchange(true)) return;
    shared_.Post([to = connection_, response = std::move(response)] { to->Respond(response); });
  }

  void OpenStream(HttpHeaders headers, const char* ping) override {
    if (finished_) return;
    shared_.Post(
        [to = connection_, sent = std::move(headers), ping] { to->OpenStream(sent, ping); });
  }

  void Send(std::string events) override {
    if (finished_) return;
    shared_.Post([to = connection_, events = std::move(events)] { to->Send(events); });
  }

  void CloseStream() override {
    if (finished_.exchange(true)) return;
    shared_.Post([to = connection_] { to->CloseStream(); });
  }

  bool abandoned() const override { return connection_->closed(); }

 private:
  Shared& shared_;
  std::shared_ptr<Connection> connection_;
  std::atomic<bool> finished_ = false;
};

std::shared_ptr<Exchange> Connection::NewExchange() {
  return std::make_shared<PostedExchange>(shared_, shared_from_this());
}

// The usual soft limit, 1024 or on macOS 256, is below the default number of connections.
void RaiseFileLimit(int connections) {
  constexpr rlim_t kOtherFiles = 256;
  const rlim_t wanted = connections + kSpareConnections + kOtherFiles;
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur < wanted) {
    Warn("the limit on open files is too low for {} connections; raise it with ulimit -n",
         connections);
  }
}

}  // namespace

class HttpServer::State {
 public:
  struct Listener {
    Tcp::acceptor acceptor;
    asio::steady_timer retry;
  };

  explicit State(const HttpOptions& options) : shared{options}, port(options.port) {
    RaiseFileLimit(options.max_connections);
    ErrorCode error;
    const auto found =
        Tcp::resolver(shared.io).resolve(options.host, "0", Tcp::resolver::numeric_service, error);
    if (error)
      Fail("--host {} is not an address or a known name: {}", options.host, error.message());
    std::vector<asio::ip::address> seen;
    for (const auto& entry : found) {
      const asio::ip::address address = entry.endpoint().address();
      if (std::ranges::find(seen, address) != seen.end()) continue;
      seen.push_back(address);
      error = Listen(address);
      // "localhost" names ::1 even where IPv6 is off.
      if (error && error != boost::system::errc::address_not_available &&
          error != boost::system::errc::address_family_not_supported) {
        listeners.clear();
        break;
      }
    }
    if (listeners.empty()) {
      Fail("cannot listen on {} port {}: {}; choose another with --host or --port", options.host,
           port, error.message());
    }
  }

  ErrorCode Listen(const asio::ip::address& address) {
    const Tcp::endpoint endpoint(address, port);
    try {
      Tcp::acceptor acceptor(shared.io, endpoint.protocol());
      acceptor.set_option(Tcp::acceptor::reuse_address(true));
      if (address.is_v6()) acceptor.set_option(asio::ip::v6_only(!address.is_unspecified()));
      acceptor.bind(endpoint);
      acceptor.listen();
      fcntl(acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
      port = acceptor.local_endpoint().port();
      listeners.push_back({std::move(acceptor), asio::steady_timer(shared.io)});
    } catch (const boost::system::system_error& failure) {
      return failure.code();
    }
    loopback &= address.is_loopback();
    return {};
  }

  void Accept(Listener& listener) {
    if (!listener.acceptor.is_open()) return;
    if (shared.connections >= shared.options.max_connections + kSpareConnections) {
      return AcceptLater(listener);
    }
    listener.acceptor.async_accept([this, &listener](ErrorCode error, Tcp::socket socket) {
      if (!listener.acceptor.is_open()) return;
      if (error) return AcceptLater(listener);        // Out of descriptors, most likely.
      socket.set_option(Tcp::no_delay(true), error);  // NOLINT(bugprone-unused-return-value)
      fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
      std::make_shared<Connection>(shared, std::move(socket))->Start();
      Accept(listener);
    });
  }

  void AcceptLater(Listener& listener) {
    listener.retry.expires_after(kAcceptRetryTime);
    listener.retry.async_wait([this, &listener](ErrorCode) { Accept(listener); });
  }

  void CloseAll() {
    for (Listener& listener : listeners) {
      listener.acceptor.close();
      listener.retry.cancel();
    }
    while (!shared.open.empty()) (*shared.open.begin())->shared_from_this()->Close();
  }

  Shared shared;
  int port;
  bool loopback = true;
  std::list<Listener> listeners;
  std::thread thread;
};

HttpServer::HttpServer(const HttpOptions& options) : state_(std::make_unique<State>(options)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): posting fails only if a few bytes cannot be had.
HttpServer::~HttpServer() { Stop(); }

void HttpServer::Start(HttpHandler& handler) {
  state_->shared.handler = &handler;
  for (State::Listener& listener : state_->listeners) state_->Accept(listener);
  state_->thread = std::thread([this] { state_->shared.io.run(); });
}

void HttpServer::RefuseKeepAlive() { state_->shared.keep_alive = false; }

void HttpServer::Stop() {
  if (!state_->thread.joinable()) return;
  state_->shared.Post([this] { state_->CloseAll(); });
  state_->thread.join();
}

std::string HttpServer::url() const {
  const std::string& host = state_->shared.options.host;
  const bool is_v6 = host.find(':') != std::string::npos;
  return fmt::format("http://{}:{}", is_v6 ? "[" + host + "]" : host, state_->port);
}

bool HttpServer::is_loopback() const { return state_->loopback; }

int HttpServer::connections() const { return state_->shared.connections; }

int HttpServer::unanswered() const { return state_->shared.unanswered; }

}  // namespace culet::server
