#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>
#include <zstd.h>

#include <random>

#include "base/base64.h"
#include "base/browser_command.h"
#include "base/percent.h"
#include "daemon/http/browser.h"
#include "daemon/http/capture/body.h"
#include "daemon/http/capture/usage.h"
#include "daemon/http/relay/http1_parser.h"
#include "daemon/http/request_rules.h"

namespace agentjail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::UnorderedElementsAre;

struct Parsed {
  Head head;
  std::string body;
  Headers trailers;
  std::string rest;
};

// Feeds `text` in pieces of `step` bytes, as a socket might.
Parsed ParseInSteps(Http1Parser::Kind kind, std::string_view text, size_t step) {
  const auto parser = Http1Parser::Make(kind);
  Parsed parsed;
  std::string& buffer = parsed.rest;
  for (; !text.empty() && !parser->IsDone(); text.remove_prefix(std::min(step, text.size()))) {
    buffer += text.substr(0, step);
    if (!parser->HasHead()) buffer.erase(0, parser->ParseHead(buffer));
    if (!parser->HasHead()) continue;
    buffer.erase(0, parser->ParseBody(buffer, [&](std::string_view data) { parsed.body += data; }));
  }
  if (!parser->IsDone()) parser->EndOfInput();
  buffer += text;
  parsed.head = parser->head;
  parsed.trailers = parser->trailers;
  return parsed;
}

TEST(Http1Parser, ReadsTheSameRequestHoweverItIsSplit) {
  const std::string text =
      "\r\nPOST /a?b HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
      "3;e=1\r\nabc\r\n2\r\nde\r\n0\r\nSum: 5\r\n\r\nGET /next";
  for (size_t step = 1; step <= text.size(); ++step) {
    const Parsed parsed = ParseInSteps(Http1Parser::Kind::kRequest, text, step);
    EXPECT_EQ(FormatHead(parsed.head),
              "POST /a?b HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n");
    EXPECT_EQ(parsed.body, "abcde");
    EXPECT_EQ(FormatLastChunk(parsed.trailers), "0\r\nSum: 5\r\n\r\n");
    EXPECT_EQ(parsed.rest, "GET /next");
  }
}

TEST(Http1Parser, ReadsAnEmptyChunkedBodyHoweverItIsSplit) {
  using Kind = Http1Parser::Kind;
  for (const auto& [kind, start] :
       {std::pair(Kind::kRequest, "PUT / HTTP/1.1"), {Kind::kResponse, "HTTP/1.1 200 OK"}}) {
    const std::string text =
        start + std::string("\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nnext");
    for (size_t step = 1; step <= text.size(); ++step) {
      EXPECT_EQ(ParseInSteps(kind, text, step).rest, "next");
    }
  }
}

TEST(Http1Parser, RefusesARequestThatServersMightReadDifferently) {
  for (const std::string fields :
       {"Content-Length: 3\r\nTransfer-Encoding: chunked", "Content-Length: 3\r\nContent-Length: 4",
        "Content-Length: 3\r\nContent-Length: 3", "Content-Length: +3", "Content-Length: 3, 3",
        "Transfer-Encoding: gzip", "Transfer-Encoding: chunked, identity", "Host : x",
        "A: b\nContent-Length: 3", "A: b\rc"}) {
    EXPECT_THROW(ParseInSteps(Http1Parser::Kind::kRequest,
                              "POST / HTTP/1.1\r\n" + fields + "\r\n\r\n0\r\n\r\n", 1000),
                 MalformedHttp)
        << fields;
  }
}

TEST(Http1Parser, RefusesAHeadPastTheLimitBeforeItEnds) {
  const std::string text = "GET / HTTP/1.1\r\nA: " + std::string(2 * kLargestHead, 'a');
  EXPECT_THROW(Http1Parser::Make(Http1Parser::Kind::kRequest)->ParseHead(text), MalformedHttp);
}

TEST(Http1Parser, ReadsResponsesAsClientsDo) {
  using Kind = Http1Parser::Kind;
  EXPECT_EQ(ParseInSteps(Kind::kResponse, "HTTP/1.0 200\nA: b\n\nto the end", 3).body,
            "to the end");
  EXPECT_EQ(ParseInSteps(Kind::kResponse, "HTTP/1.1 200 OK\r\n\r\nto the end", 99).body,
            "to the end");
  EXPECT_EQ(
      ParseInSteps(Kind::kResponse, "HTTP/1.1 304 X\r\nContent-Length: 4\r\n\r\nnext", 99).rest,
      "next");
  EXPECT_EQ(
      ParseInSteps(Kind::kResponseToHead, "HTTP/1.1 200 X\r\nContent-Length: 4\r\n\r\nnext", 99)
          .rest,
      "next");
  EXPECT_THROW(ParseInSteps(Kind::kResponse, "HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\ncut", 99),
               MalformedHttp);
}

TEST(Opening, TellsHttpFromOtherProtocols) {
  EXPECT_EQ(ClassifyOpening("GET / HTTP/1.1\r\n"), Opening::kHttp1);
  EXPECT_EQ(ClassifyOpening("\r\nPOST / HTTP/1.0"), Opening::kHttp1);
  EXPECT_EQ(ClassifyOpening("PRI * HTTP/2.0\r\n"), Opening::kHttp2);
  EXPECT_EQ(ClassifyOpening("GE"), Opening::kUndecided);
  for (const char* other : {"GET key\r\n", "SSH-2.0-OpenSSH", "*1\r\n", "EHLO x\r\n", "\x10\x02"}) {
    EXPECT_EQ(ClassifyOpening(other), Opening::kOther) << other;
  }
}

bool RulesAllow(const std::vector<HttpRule>& rules, const Head& request) {
  return !JudgeRequest({.rules = rules}, "api.test", 443, request);
}

TEST(RequestRules, LimitMethodsAndWholeSegments) {
  const std::vector<HttpRule> rules = {{"api.test", {"GET"}, {"/pub"}, "a:1"},
                                       {"*.test", {"POST"}, {"/in/*/x"}, "a:2"},
                                       {"api.test:80", {"PUT"}, {}, "a:3"}};
  for (const char* path : {"/pub", "/pub/", "/pub/a%2fb", "/pub?x=../y"}) {
    EXPECT_TRUE(RulesAllow(rules, {"GET", path})) << path;
  }
  for (const char* path : {"/public", "/", "/pub/../x", "/pub/%2e%2E/x", "/pub/..;/x",
                           "/pub/%252e%252e/x", "/pub/..%2fx", "/pub/a\\b", "*"}) {
    EXPECT_FALSE(RulesAllow(rules, {"GET", path})) << path;
  }
  EXPECT_TRUE(RulesAllow(rules, {"POST", "/in/7/x"}));
  EXPECT_FALSE(RulesAllow(rules, {"PUT", "/pub"}));
  EXPECT_FALSE(RulesAllow(
      rules,
      {.method = "GET", .target = "/pub", .headers = {{"X-HTTP-Method-Override", "DELETE"}}}));
  EXPECT_FALSE(JudgeRequest({.rules = rules}, "other.example", 443, {"DELETE", "/"}));
}

TEST(RequestRules, OneFileCannotWidenAnother) {
  const std::vector<HttpRule> rules = {{"api.test", {"GET"}, {}, "managed.yaml:3"},
                                       {"api.test", {}, {}, "project.yaml:1"}};
  EXPECT_TRUE(RulesAllow(rules, {"GET", "/"}));
  const auto refusal = JudgeRequest({.rules = rules}, "api.test", 443, {"POST", "/x"});
  EXPECT_THAT(refusal.value_or(Refusal()).reason, HasSubstr("to GET (managed.yaml:3)"));
}

TEST(RequestRules, EveryNamedHostMustAgree) {
  EXPECT_FALSE(JudgeNamedHost("a.test", {.headers = {{"HOST", "A.test.:8443"}}}));
  EXPECT_FALSE(JudgeNamedHost("localhost", {.headers = {{"Host", "127.0.0.1:80"}}}));
  EXPECT_TRUE(
      JudgeNamedHost("a.test", {.headers = {{":authority", "a.test"}, {"host", "b.test"}}}));
  for (const char* name : {"desk.corp.test:80", "DESK", "0.0.0.0:80", "[::]", "ip6-localhost"}) {
    EXPECT_FALSE(JudgeNamedHost("localhost", {.headers = {{"Host", name}}}, "Desk.corp.test"))
        << name;
    EXPECT_TRUE(JudgeNamedHost("a.test", {.headers = {{"Host", name}}}, "Desk.corp.test")) << name;
  }
  EXPECT_TRUE(JudgeNamedHost("localhost", {.headers = {{"Host", "corp.test"}}}, "Desk.corp.test"));
  EXPECT_TRUE(JudgeNamedHost("a.test", {.headers = {{"Host", "a.test@b.test"}}}));
}

TEST(Url, RefusesFormsThatClientsReadDifferently) {
  for (const char* text : {"https://a.test\\@b.test/", "https://a.test/ x", "file:///etc",
                           "https://", "https://a.test:0/", "https://a.test/\n"}) {
    EXPECT_FALSE(ParseUrl(text)) << text;
  }
  const Url url = ParseUrl("HTTPS://u:p@[::1]:8443/a?b").value_or(Url());
  EXPECT_EQ(std::tie(url.userinfo, url.host, url.port, url.target),
            std::tuple("u:p", "::1", 8443, "/a?b"));
}

TEST(Percent, RoundTripsAndKeepsWhatIsNoEscape) {
  EXPECT_EQ(PercentEncode("a:b@/é"), "a%3Ab%40%2F%C3%A9");
  EXPECT_EQ(EncodeGrpcMessage(" 5% of a:b\n "), "%205%25 of a:b%0A%20");
  EXPECT_EQ(PercentDecode("a%3Ab%40%2f%C3%A9"), "a:b@/é");
  EXPECT_EQ(PercentDecode("%zz%4z%-1%4"), "%zz%4z%-1%4");
}

TEST(Base64, RoundTrips) {
  std::mt19937 random(1);
  for (std::string bytes; bytes.size() < 70; bytes += static_cast<char>(random())) {
    EXPECT_EQ(DecodeBase64(EncodeBase64(bytes)), bytes);
  }
  EXPECT_FALSE(DecodeBase64("a!bc"));
}

TEST(Usage, ReadsEachApi) {
  const ModelUsage anthropic = ReadModelUsage(
      "/v1/messages", R"({"model":"alias"})",
      "event: message_start\r\n"
      R"(data: {"message":{"model":"m-1","usage":{"input_tokens":9,"output_tokens":1,)"
      R"("cache_read_input_tokens":4}}})"
      "\r\n\r\n"
      R"(data: {"usage":{"output_tokens":7}})");
  EXPECT_EQ(anthropic.model, "m-1");
  EXPECT_THAT(anthropic.tokens,
              UnorderedElementsAre(Pair("input_tokens", 9), Pair("output_tokens", 7),
                                   Pair("cache_read_tokens", 4)));
  const auto counts = UnorderedElementsAre(Pair("input_tokens", 2), Pair("output_tokens", 3));
  for (
      const char* response :
      {R"(data: {"response":{"model":"m","usage":{"input_tokens":2,"output_tokens":3}}})",
       R"({"model":"m","usage":{"prompt_tokens":2,"completion_tokens":3}})",
       R"([{"modelVersion":"m","usageMetadata":{"promptTokenCount":2,"candidatesTokenCount":3}}])"}) {
    const ModelUsage usage = ReadModelUsage("/", "", response);
    EXPECT_EQ(usage.model, "m");
    EXPECT_THAT(usage.tokens, counts) << response;
  }
}

TEST(Usage, FindsTheTextAndTheToolCalls) {
  for (const char* response :
       {R"({"content":[{"text":"Hi"},{"id":"a","name":"sh","input":{"id":"no","text":"no"}},)"
        R"({"id":"b","name":"sh"}]})",
        R"(data: {"message":{"id":"no","model":"m"}}
data: {"delta":{"text":"H"}}
data: {"delta":{"text":"i"}}
data: {"content_block":{"type":"tool_use","id":"a","name":"sh"}}
data: {"content_block":{"type":"tool_use","id":"b","name":"sh"}})",
        R"(data: {"item":{"id":"no","content":[{"text":"Hi"}]}}
data: {"item":{"call_id":"a","name":"sh"}}
data: {"response":{"output":[{"content":[{"text":"Hi"}]},{"call_id":"a"},{"call_id":"b"}]}})",
        R"(data: {"id":"no","model":"m","choices":[{"delta":{"content":"Hi"}}]}
data: {"choices":[{"delta":{"tool_calls":[{"id":"a","function":{"name":"sh"}},{"id":"b"}]}}]})",
        R"({"candidates":[{"content":{"parts":[{"text":"Hi"},)"
        R"({"functionCall":{"id":"a","name":"sh"}},{"functionCall":{"id":"b"}}]}}]})"}) {
    const ModelUsage usage = ReadModelUsage("/", "", response);
    EXPECT_EQ(usage.text, "Hi") << response;
    EXPECT_THAT(usage.call_ids, testing::ElementsAre("a", "b")) << response;
    EXPECT_THAT(usage.tools, testing::ElementsAre("sh")) << response;
  }
}

TEST(Usage, IgnoresWhatOnlyLooksLikeIt) {
  const ModelUsage usage = ReadModelUsage(
      "/v1/messages", R"({"tools":[{"model":"no"}],"model":"yes"})",
      R"({"content":[{"input":{"model":"no","usage":{"input_tokens":5}}}],"usage":"none")");
  EXPECT_EQ(usage.model, "yes");
  EXPECT_TRUE(usage.tokens.empty());
  EXPECT_EQ(ReadModelUsage("/v1beta/models/g-2:generateContent", "", std::string(99999, '[')).model,
            "g-2");
}

TEST(CapturedBody, DecompressesWithinItsLimit) {
  const std::string text(100000, 'a');
  std::string zstd(1000, '\0');
  zstd.resize(ZSTD_compress(zstd.data(), zstd.size(), text.data(), text.size(), 1));
  std::string deflate(1000, '\0');
  uLongf size = deflate.size();
  compress(reinterpret_cast<Bytef*>(deflate.data()), &size,
           reinterpret_cast<const Bytef*>(text.data()), text.size());
  EXPECT_EQ(Decompress(zstd, "zstd", 1 << 20), text);
  EXPECT_EQ(Decompress(deflate.substr(0, size), "Deflate", 1 << 20), text);
  EXPECT_EQ(Decompress(zstd, "zstd", 5), "aaaaa");
  EXPECT_FALSE(Decompress(zstd, "br", 5));
}

TEST(CapturedBody, IsCutBetweenWordsAndSharesABudget) {
  Budget budget(12);
  {
    CapturedBody first(budget, 10);
    CapturedBody second(budget, 10);
    first.Add("key ghp_0123456789");
    second.Add("starved");
    EXPECT_EQ(first.Decode("").text, "key ");
    EXPECT_EQ(first.size(), 18);
    EXPECT_EQ(second.Decode("").note, "cut after 0 bytes");
  }
  CapturedBody later(budget, 10);
  later.Add(std::string_view("\x89PNG\0\0", 6));
  EXPECT_EQ(later.Decode("").note, "not stored: binary");
}

TEST(BrowserCommand, KeepsTheUrlOneWord) {
  const char* url = "https://a.test/?x=$(y);%s";
  EXPECT_THAT(BrowserCommand(" ", url), ElementsAre());
  EXPECT_THAT(BrowserCommand("lynx", url), ElementsAre("lynx", url));
  EXPECT_THAT(BrowserCommand("chromium --app=%s", "a"), ElementsAre("chromium", "--app=a"));
  EXPECT_THAT(BrowserCommand("firefox  --new-tab '%s'", url),
              ElementsAre("firefox", "--new-tab", url));
}

}  // namespace
}  // namespace agentjail
