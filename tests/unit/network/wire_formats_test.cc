#include <gmock/gmock.h>
#include <openssl/ssl.h>

#include "policy/network/dns_message.h"
#include "policy/network/name_table.h"
#include "policy/network/opening.h"
#include "policy/network/wire.h"

namespace agentjail {
namespace {

using namespace std::string_literals;
using Kind = ClientOpening::Kind;

std::string Counted(const std::string& bytes, size_t width) {
  std::string counted;
  AppendNumber(counted, bytes.size(), width);
  return counted + bytes;
}

std::string Question(const std::vector<std::string>& labels, uint16_t type = kDnsTypeA) {
  std::string message = "id\1\0\0\1\0\0\0\0\0\0"s;
  for (const std::string& label : labels) message += Counted(label, 1);
  message += '\0';
  AppendNumber(message, type, 2);
  return message + "\0\1"s;
}

TEST(Dns, ReplyRepeatsTheQuestionAsItWasAsked) {
  const std::string question = Question({"aPi", "test"});
  const DnsQuery query = ParseDnsQuery(question + "an EDNS record").value_or(DnsQuery());
  ASSERT_EQ(query.name, "aPi.test");
  const Address addresses[] = {Address::V4(0xc6120102), Address(Address::Bytes{1})};
  EXPECT_EQ(DnsReply(query, DnsStatus::kOk, addresses),
            "id\x85\x80\0\1\0\1\0\0\0\0"s + question.substr(12) +
                "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4\xc6\x12\1\2"s);
  EXPECT_EQ(DnsReply(query, DnsStatus::kNoSuchName).substr(2, 6), "\x85\x83\0\1\0\0"s);
}

TEST(Dns, DotInsideALabelIsNoSeparator) {
  EXPECT_EQ(ParseDnsQuery(Question({"a.b", "test"})).value_or(DnsQuery()).name, "a\\.b.test");
}

TEST(Dns, MalformedQueriesAreRejected) {
  const std::string good = Question({"api", "test"});
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_FALSE(ParseDnsQuery(good.substr(0, size))) << size;
  }
  // A reply, another opcode, two questions, a compression pointer, another class.
  const std::pair<size_t, char> damage[] = {
      {2, '\x81'}, {2, '\x29'}, {5, 2}, {12, '\xc0'}, {good.size() - 1, 3}};
  for (const auto& [at, byte] : damage) {
    EXPECT_FALSE(ParseDnsQuery(std::string(good).replace(at, 1, 1, byte))) << at;
  }
  EXPECT_FALSE(ParseDnsQuery(Question(std::vector(4, std::string(63, 'a')))));
}

TEST(Dns, NeitherAReplyNorAScrapIsAnswered) {
  EXPECT_EQ(DnsRejection("short"), "");
  const std::string rejection = DnsRejection(Question({}));
  EXPECT_EQ(rejection, "id\x85\x81\0\0\0\0\0\0\0\0"s);
  EXPECT_EQ(DnsRejection(rejection), "");
}

std::string OpenSslHello(const char* server_name) {
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  const std::shared_ptr<SSL> ssl(SSL_new(context.get()), SSL_free);
  SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (server_name != nullptr) SSL_set_tlsext_host_name(ssl.get(), server_name);
  SSL_connect(ssl.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(SSL_get_wbio(ssl.get()), &bytes);
  return {bytes, static_cast<size_t>(size)};
}

std::string Record(const std::string& content) { return "\x16\3\1" + Counted(content, 2); }

std::string HelloWith(const std::string& extensions) {
  return Record("\1" +
                Counted(std::string(35, '\0') + "\0\2\x13\1\1\0"s + Counted(extensions, 2), 3));
}

std::string NameExtension(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += '\0' + Counted(name, 2);
  return "\0\0"s + Counted(Counted(list, 2), 2);
}

TEST(ClientOpening, ReadsOpenSslsHello) {
  EXPECT_EQ(ParseOpening(OpenSslHello("API.test"), 8443).server_name, "api.test");
  const ClientOpening nameless = ParseOpening(OpenSslHello(nullptr), 443);
  EXPECT_EQ(nameless.kind, Kind::kTls);
  EXPECT_EQ(nameless.server_name, "");
}

TEST(ClientOpening, WaitsForTheWholeHelloHoweverItIsCut) {
  const std::string handshake = OpenSslHello("api.test").substr(5);
  for (const size_t piece : {1, 3, 100, 4000}) {
    std::string records;
    for (size_t at = 0; at < handshake.size(); at += piece) {
      records += Record(handshake.substr(at, piece));
    }
    for (size_t size = 1; size < records.size(); ++size) {
      ASSERT_EQ(ParseOpening(records.substr(0, size), 8443).kind, Kind::kPartialTls) << size;
    }
    EXPECT_EQ(ParseOpening(records + "\x14\3\3", 8443).server_name, "api.test");
  }
}

TEST(ClientOpening, AmbiguousHellosAreMalformed) {
  const std::string name = NameExtension({"a.test"});
  ASSERT_EQ(ParseOpening(HelloWith(name), 8443).server_name, "a.test");
  for (const std::string& bytes :
       {HelloWith(name + name), HelloWith(NameExtension({"a.test", "b.test"})),
        HelloWith(NameExtension({"b.test\0.a.test"s})), HelloWith(NameExtension({""})),
        HelloWith(NameExtension({})), HelloWith(name + "\0"s), Record("") + HelloWith(name),
        "\x15\3\1\0\2\1\0"s + HelloWith(name), Record("\2\0\0\0"s), Record("\1\xff\xff\xff")}) {
    EXPECT_EQ(ParseOpening(bytes, 8443).kind, Kind::kMalformed) << testing::PrintToString(bytes);
  }
}

TEST(ClientOpening, OddRecordVersionHidesNoName) {
  const std::string hello = HelloWith(NameExtension({"a.test"})).replace(1, 1, "\2");
  EXPECT_EQ(ParseOpening(hello, 8443).server_name, "a.test");
  EXPECT_EQ(ParseOpening(hello.substr(0, 20), 443).kind, Kind::kPartialTls);
}

TEST(ClientOpening, TellsHttpFromOtherProtocols) {
  const std::pair<std::string, Kind> rows[] = {
      {"GET / HTTP/1.1\r\n", Kind::kHttp},     {"\r\npost /x HTTP/1.0", Kind::kHttp},
      {"PRI * HTTP/2.0\r\n", Kind::kHttp},     {"GET /lo", Kind::kPartialText},
      {"SSH-2.0-OpenSSH", Kind::kOther},       {"PING\r\n", Kind::kOther},
      {"\x16\0\0\1\x03select"s, Kind::kOther}, {"\0\0\0\x08"s, Kind::kOther}};
  for (const auto& [bytes, kind] : rows) EXPECT_EQ(ParseOpening(bytes, 8080).kind, kind) << bytes;
}

TEST(NameTable, GivesEachNameItsOwnAddressUntilFull) {
  NameTable table;
  for (size_t i = 0; i < NameTable::kMaxNames; ++i) {
    const std::string name = "n" + std::to_string(i) + ".test";
    const Address address = table.Add(name).value_or(Address::V4(kSandboxAddress));
    ASSERT_TRUE(NameTable::IsSynthetic(address) && address.v4() != kSandboxAddress);
    ASSERT_EQ(table.NameOf(address), name);
    ASSERT_EQ(table.AddressOf(name), address);
  }
  EXPECT_FALSE(table.Add("more.test"));
}

TEST(NameTable, LeavesOutAnAddressThatIsMeantLiterally) {
  const auto usual = NameTable().Add("a.test");
  const auto other = NameTable().Add("a.test", [&](const Address& one) { return one == usual; });
  EXPECT_TRUE(usual && other && usual != other);
  EXPECT_FALSE(NameTable().Add("a.test", [](const Address&) { return true; }));
}

TEST(NameTable, AnAddressFromTheEarlierBlockStillLeadsToItsName) {
  NameTable table;
  table.Restore("agentjail-names 1\n198.18.5.5 a.test\n");
  EXPECT_EQ(table.NameOf(Address::V4(0xc6120505)), "a.test");
  EXPECT_FALSE(table.AddressOf("a.test"));
}

TEST(NameTable, RestoresOnlyWholeLinesOfItsOwnVersion) {
  const std::string lines = "29.170.5.5 a.test\n10.0.0.1 b.test\njunk\n29.170.5.6 cut.te";
  NameTable table;
  table.Restore("agentjail-names 2\n" + lines);
  EXPECT_FALSE(table.AddressOf("a.test"));
  table.Restore(std::string(NameTable::kSavedHeader) + lines);
  EXPECT_EQ(table.AddressOf("a.test"), Address::Parse("29.170.5.5"));
  EXPECT_FALSE(table.AddressOf("b.test"));
  EXPECT_FALSE(table.AddressOf("cut.te"));
}

}  // namespace
}  // namespace agentjail
