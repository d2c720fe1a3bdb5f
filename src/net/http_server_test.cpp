#include "net/http_server.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "net/http_parser.h"

namespace rung {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

/// Long enough for a busy machine. Only a failing test waits for it.
constexpr auto kPatience = 20s;

std::string post(std::string_view path, std::string_view body) {
  return fmt::format("POST {} HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n{}", path,
                     body.size(), body);
}

const std::string kChunkedHead = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";

/// The body of the request, or the status of its refusal.
std::string parse_in_pieces(std::string_view bytes, std::size_t piece_size) {
  const HttpLimits limits = {.max_head_bytes = 100, .max_body_bytes = 10};
  HttpParser parser(limits);
  std::string input;
  for (std::size_t at = 0; at < bytes.size() && !parser.is_done(); at += piece_size) {
    input += bytes.substr(at, piece_size);
    if (const std::optional<HttpRefusal> refusal = parser.parse(input)) {
      return std::to_string(refusal->status);
    }
  }
  return parser.is_done() ? parser.request().body : "unfinished";
}

TEST(HttpParser, GivesOneResultHoweverTheBytesAreCut) {
  std::string many_headers = "GET / HTTP/1.1\r\n";
  for (int count = 0; count < 20; ++count) {
    many_headers += "A: b\r\n";
  }
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\r\n" + post("/", "abcdefghij"), "abcdefghij"},
      {kChunkedHead + "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nTrailer: d\r\n\r\n", "abc"},
      {kChunkedHead + "0\r\n\r\n", ""},
      {post("/", "abcdefghijk"), "413"},
      {kChunkedHead + "6\r\nabcdef\r\n6\r\nabcdef\r\n0\r\n\r\n", "413"},
      {many_headers, "431"},
      {kChunkedHead + "1;" + std::string(200, 'x'), "431"},
      {kChunkedHead + "z\r\n", "400"},
      {"GET / HTTP/1.1\r\n\r\n", "400"},
      {"GET / HTTP/1.1\nHost: a\n\n", "400"},
      {"\x16\x03\x01", "400"},
      {"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip\r\n\r\n", "400"},
      {"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", "400"},
      {"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
       "400"},
  };
  for (const auto& [bytes, expected] : cases) {
    for (std::size_t piece_size = 1; piece_size <= bytes.size(); ++piece_size) {
      ASSERT_EQ(parse_in_pieces(bytes, piece_size), expected) << bytes << piece_size;
    }
  }
}

TEST(HttpResponseHead, AValueCannotStartAnotherHeader) {
  EXPECT_THAT(format_response_head(200, {{"A", "b\r\nC: \xC3\xA9"}}),
              EndsWith("\r\nA: b%0D%0AC: %C3%A9\r\n\r\n"));
}

class Client {
 public:
  explicit Client(int port) : descriptor_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval timeout = {.tv_sec = kPatience.count()};
    setsockopt(descriptor_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    const sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  Client(const Client&) = delete;
  ~Client() { close(descriptor_); }

  bool send(std::string_view bytes) const {
    return ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  void shut_sending_side() const { shutdown(descriptor_, SHUT_WR); }

  /// Stops early at the end of the connection, and then adds "<closed>".
  std::string read_until(std::string_view ending = "<closed>") const {
    std::string text;
    std::array<char, 4096> piece = {};
    while (text.find(ending) == std::string::npos) {
      const ssize_t size = recv(descriptor_, piece.data(), piece.size(), 0);
      if (size <= 0) {
        return text + (size < 0 && errno == EAGAIN ? "<silent>" : "<closed>");
      }
      text.append(piece.data(), size);
    }
    return text;
  }

 private:
  int descriptor_;
};

/// Echoes each body, except that it hands a request for /hold to the test.
class HttpServerTest : public testing::Test {
 protected:
  struct Held {
    HttpRequest request;
    std::shared_ptr<HttpReply> reply;
  };

  void start(const HttpLimits& limits = {}) {
    server.emplace("127.0.0.1", 0, limits);
    const auto answer = [this](HttpRequest request, const std::shared_ptr<HttpReply>& reply) {
      if (request.path == "/hold") {
        held.set_value({std::move(request), reply});
      } else {
        reply->send({.body = request.body});
      }
    };
    const auto refuse = [](const HttpRequest&, const HttpRefusal& refusal, HttpReply& reply) {
      reply.send({.status = refusal.status, .body = refusal.message});
    };
    thread = std::jthread([=, this] { server->run({answer, refuse}); });
  }

  void TearDown() override { server->drain(); }

  Held hold(const Client& client, std::string_view body = "") {
    client.send(post("/hold", body));
    return held.get_future().get();
  }

  static bool is_stopped_soon(const HttpReply& reply) {
    std::promise<void> stopped;
    const std::stop_callback callback(reply.stop_token(), [&] { stopped.set_value(); });
    return stopped.get_future().wait_for(kPatience) == std::future_status::ready;
  }

  std::optional<HttpServer> server;
  std::promise<Held> held;
  std::jthread thread;
};

TEST_F(HttpServerTest, AnswersPipelinedRequestsInOrder) {
  start();
  const Client client(server->port());
  const Held first = hold(client);
  client.send(post("/", "second") + post("/", "third"));
  first.reply->send({.body = "first"});
  EXPECT_THAT(client.read_until("third"), testing::MatchesRegex(".*first.*second.*third"));
}

TEST_F(HttpServerTest, AsksForTheBodyWhenTheClientExpectsIt) {
  start();
  const Client client(server->port());
  client.send("POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-Continue\r\nContent-Length: 4\r\n\r\n");
  EXPECT_EQ(client.read_until("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  client.send("body");
  EXPECT_THAT(client.read_until("body"), StartsWith("HTTP/1.1 200"));
}

TEST_F(HttpServerTest, AHeadRequestGetsNoBody) {
  start();
  const Client client(server->port());
  client.send("HEAD / HTTP/1.0\r\nContent-Length: 4\r\n\r\nbody");
  const std::string response = client.read_until();
  EXPECT_THAT(response, HasSubstr("Content-Length: 4\r\n"));
  EXPECT_THAT(response, EndsWith("\r\n\r\n<closed>"));
}

TEST_F(HttpServerTest, AReadyResponseSurvivesAHalfClose) {
  start();
  const Client client(server->port());
  client.send(post("/", "body"));
  client.shut_sending_side();
  EXPECT_THAT(client.read_until(), EndsWith("body<closed>"));
}

TEST_F(HttpServerTest, ASilentStreamSendsItsKeepAlive) {
  start({.keep_alive_interval = 10ms});
  const Client client(server->port());
  const Held stream = hold(client);
  stream.reply->begin_stream({}, "ping");
  EXPECT_THAT(client.read_until("ping\r\n4\r\nping"), HasSubstr("\r\n\r\n4\r\nping\r\n4\r\nping"));
  stream.reply->write("");
  stream.reply->write("data");
  stream.reply->end_stream();
  EXPECT_THAT(client.read_until("0\r\n\r\n"), EndsWith("4\r\ndata\r\n0\r\n\r\n"));
}

TEST_F(HttpServerTest, AStreamToAnHttp10ClientIsNotChunked) {
  start();
  const Client client(server->port());
  client.send("POST /hold HTTP/1.0\r\n\r\n");
  const Held stream = held.get_future().get();
  stream.reply->begin_stream({}, "");
  stream.reply->write("data");
  stream.reply->end_stream();
  EXPECT_THAT(client.read_until(), EndsWith("\r\n\r\ndata<closed>"));
}

TEST_F(HttpServerTest, ADisconnectStopsWorkThatHasWrittenNothing) {
  start();
  std::optional<Client> client(server->port());
  const Held waiting = hold(*client);
  // More than the server keeps of a pipeline, which must not blind it.
  client->send(std::string(200 * kKiB, 'x'));
  EXPECT_FALSE(waiting.reply->stop_token().stop_requested());
  client.reset();
  EXPECT_TRUE(is_stopped_soon(*waiting.reply));
}

TEST_F(HttpServerTest, AClientThatFallsFarBehindIsDropped) {
  start({.max_unsent_bytes = kMiB});
  const Client client(server->port());
  const Held stream = hold(client);
  stream.reply->begin_stream({}, "");
  const std::string piece(kMiB, 'x');
  for (int count = 0; count < 64; ++count) {
    stream.reply->write(piece);
  }
  EXPECT_TRUE(is_stopped_soon(*stream.reply));
}

TEST_F(HttpServerTest, AClientThatStopsReadingIsDropped) {
  start({.write_timeout = 50ms});
  const Client client(server->port());
  const Held waiting = hold(client);
  waiting.reply->send({.body = std::string(32 * kMiB, 'x')});
  EXPECT_TRUE(is_stopped_soon(*waiting.reply));
}

TEST_F(HttpServerTest, ATrickleDoesNotKeepARequestAlive) {
  start({.read_timeout = 500ms});
  for (const char* opening :
       {"GET / HTTP/1.1\r\nA: ", "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n"}) {
    const Client client(server->port());
    client.send(opening);
    const std::jthread trickle([&client](const std::stop_token& stop) {
      while (!stop.stop_requested() && client.send("x")) {
        std::this_thread::sleep_for(10ms);
      }
    });
    EXPECT_THAT(client.read_until(), StartsWith("HTTP/1.1 408"));
  }
}

TEST_F(HttpServerTest, IdleConnectionsAreClosedWithoutAResponse) {
  start({.read_timeout = 500ms, .idle_timeout = 50ms});
  const Client used(server->port());
  used.send(post("/", "body"));
  EXPECT_THAT(used.read_until(), EndsWith("body<closed>"));
  EXPECT_EQ(Client(server->port()).read_until(), "<closed>");
}

TEST_F(HttpServerTest, LargeBodiesShareOneLimitThatSmallOnesPass) {
  start({.max_held_body_bytes = 300 * kKiB});
  const auto status_for = [this](std::size_t body_bytes) {
    const Client client(server->port());
    client.send(post("/", std::string(body_bytes, 'x')));
    return client.read_until("\r\n").substr(9, 3);
  };
  const Client holder(server->port());
  Held large = hold(holder, std::string(300 * kKiB, 'x'));
  EXPECT_EQ(status_for(100 * kKiB), "503");
  EXPECT_EQ(status_for(10 * kKiB), "200");
  large.request = {};
  EXPECT_EQ(status_for(100 * kKiB), "200");
}

TEST_F(HttpServerTest, DrainingClosesIdleConnectionsAndFinishesTheRest) {
  start();
  const Client idle(server->port());
  const Client busy(server->port());
  const Held waiting = hold(busy);
  server->drain();
  EXPECT_EQ(idle.read_until(), "<closed>");
  waiting.reply->send({.body = "late"});
  EXPECT_THAT(busy.read_until(), EndsWith("Connection: close\r\n\r\nlate<closed>"));
  thread.join();
}

}  // namespace
}  // namespace rung
