#include "base/text.h"
#include "policy/config/edit.h"
#include "policy/config/encoding.h"
#include "policy/config/to_json.h"
#include "tests/unit/config/support.h"

namespace agentjail {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string Effective(std::string_view text) {
  const Policy policy = Combine({UserFile(text)});
  std::string all;
  for (const auto& [name, setting] : policy.settings->all())
    all += name + "=" + ToJson(setting) + "\n";
  return all;
}

TEST(PolicyFile, EveryOriginalKeyLoads) {
  Policy policy = Combine({UserFile(ReadFixture("original.yaml"))});
  EXPECT_THAT(ValuesOf(policy.file.extra_deny), ElementsAre("~/notes/private"));
  EXPECT_THAT(ValuesOf(policy.file.read_write), ElementsAre("/srv/scratch"));
  EXPECT_EQ(policy.file.read_write[0].source, "policy.yaml:5");
  EXPECT_THAT(ValuesOf(policy.network.allowed_hosts.value_or(Entries())),
              ElementsAre("api.example.com", "*.example.org"));
  EXPECT_FALSE(policy.network.capture_gateway);
  EXPECT_FALSE(policy.network.tunnel_mitm);
  EXPECT_THAT(ValuesOf(policy.blocked_commands), ElementsAre(R"(^terraform\s+destroy)"));
  EXPECT_THAT(ValuesOf(policy.mcp.blocked), ElementsAre("*crypto*"));
  EXPECT_THAT(policy.mcp.servers["linear.app"].allowed_tools, ElementsAre("list_issues"));
  EXPECT_THAT(policy.mcp.servers["linear.app"].blocked_tools, ElementsAre("delete_issue"));
  EXPECT_THAT(policy.mcp.servers["linear.app"].ask_tools, ElementsAre("create_issue"));
  EXPECT_THAT(ValuesOf(policy.skills.ask), ElementsAre("review"));
  EXPECT_THAT(ValuesOf(policy.blocked_web), ElementsAre("*.tracker.example"));
  EXPECT_FALSE(policy.secrets.strip_on_launch);
  ASSERT_EQ(policy.credentials.bindings.size(), 1);
  EXPECT_THAT(policy.credentials.bindings[0].allowed_methods, ElementsAre("GET"));
  EXPECT_EQ(policy.credentials.bindings[0].injection_scheme, "Bearer");
  EXPECT_TRUE(policy.credentials.ssh_agent);
  EXPECT_EQ(policy.daemon_unreachable, "degraded");
  EXPECT_TRUE(policy.monitor);
  for (const std::string key : {"aws.accounts", "cost.daily_budget", "secrets.grants"}) {
    EXPECT_THAT(policy.notices, testing::Contains(HasSubstr(key + " is not enforced")));
  }
}

TEST(PolicyFile, NoLayerGivesTheDefaultsOfTheStructure) {
  const Policy built = Combine({});
  const Policy plain;
  EXPECT_EQ(built.sandbox.enabled, plain.sandbox.enabled);
  EXPECT_EQ(built.sandbox.allow_bypass, plain.sandbox.allow_bypass);
  EXPECT_EQ(built.network.outbound, plain.network.outbound);
  EXPECT_EQ(built.network.publish_auto, plain.network.publish_auto);
  EXPECT_EQ(built.audit.max_megabytes, plain.audit.max_megabytes);
  EXPECT_EQ(ValuesOf(built.secrets.env_blocklist), ValuesOf(plain.secrets.env_blocklist));
  EXPECT_FALSE(built.network.allowed_hosts || built.network.proxy || built.permish_safe_flags);
  EXPECT_THAT(built.skills.allowed, IsEmpty());
  EXPECT_THAT(built.notices, IsEmpty());
}

TEST(PolicyFile, EmptyFormsAreTheDefaults) {
  for (const std::string_view text : std::initializer_list<std::string_view>{
           "", "\n\n", "# only a comment", "---\n", "{}", "\xEF\xBB\xBF", "network:\nfile:\n",
           "mcp: {blocked: [], servers: {a: }}", "credentials: []", StarterPolicy(false),
           StarterPolicy(true)}) {
    EXPECT_EQ(Effective(text), Effective("")) << text;
  }
}

TEST(PolicyFile, AnEmptyHostListAllowsNothing) {
  const Policy policy = Combine({UserFile("network: {allowed_hosts: []}")});
  EXPECT_THAT(policy.network.allowed_hosts, testing::Optional(IsEmpty()));
}

TEST(PolicyFile, EveryEncodingReadsAlike) {
  const std::string text =
      ReadFixture("original.yaml") + "cloud: {namespace: \"\u00e9\U0001F600\"}\n";
  using enum Encoding::Form;
  for (const Encoding::Form form : {kUtf8, kUtf16Little, kUtf16Big}) {
    for (const bool mark : {false, true}) {
      for (const char* line_end : {"\n", "\r\n", "\r"}) {
        EXPECT_EQ(Effective(Encode(text, {form, mark, line_end})), Effective(text));
      }
    }
  }
}

TEST(PolicyFile, OtherSpellingsReadAlike) {
  const std::pair<const char*, const char*> pairs[] = {
      {"file: {deny: [~/a/]}", "file: {deny: [~/a]}"},
      {"file: {deny: ['$HOME//a/./b']}", "file: {deny: [~/a/b]}"},
      {"file:\n  deny:\n    - ~\n", "file: {deny: ['~']}"},
      {"file:\n  deny:\n    -\n    - a\n", "file: {deny: [a]}"},
      {"network: {extra_hosts: [API.Example.COM., ' b.test/']}",
       "network: {extra_hosts: [api.example.com, b.test]}"},
      {"network: {local: Yes, outbound: OPEN}", "network: {local: true, outbound: open}"},
      {"network:\n  local:\ttrue\t# tabs\n\t\n", "network: {local: true}"},
      {"{\n\t\"network\": {\"host_ports\": [\"5432\"]}\n}", "network: {host_ports: [5432]}"},
      {"file: {deny: &p [a], extra_deny: *p}", "file: {deny: [a], extra_deny: [a]}"},
      {"file: {read_write: [a], extra_allow: [b]}", "file: {read_write: [a, b]}"},
  };
  for (const auto& [written, usual] : pairs)
    EXPECT_EQ(Effective(written), Effective(usual)) << written;
}

TEST(PolicyFile, AnErrorSaysWhereAndWhatToWrite) {
  const std::tuple<std::string, const char*, const char*> cases[] = {
      {"netwrok:\n  local: true", "1:1", "did you mean 'network'?"},
      {"network:\n  alowed_hosts: []", "2:3", "did you mean 'allowed_hosts'?"},
      {"extra_hosts: [a]", "1:1", "beneath 'network:'"},
      {"network.local: true", "1:1", "write 'local:' indented beneath 'network:'"},
      {"file:\n  network:\n    local: true", "2:3", "top level"},
      {"network:\n  local: maybe", "2:10", "write true or false"},
      {"network:\n  local:true", "2:3", "space after the colon"},
      {"network:\n  outbound: all", "2:13", "none, allowlist, open"},
      {"network:\n  extra_hosts: a.test", "2:16", "write [a.test]"},
      {"network:\n  extra_hosts:\n    - https://a.test/x", "3:7", "write a.test"},
      {"network:\n  extra_hosts:\n    - *.a.test", "3:7", "quotes"},
      {"network:\n  host_ports: [70000]", "2:16", "from 1 to 65535"},
      {"network:\n\tlocal: true", "2:1", "use spaces"},
      {"network:\n  local: true\n  local: false", "3:3", "duplicate key 'local'"},
      {"file: {}\nnetwork: {}\nfile: {}", "3:1", "the one on line 1"},
      {"file: {}\n---\nnetwork: {}", "3:1", "second document"},
      {"file:\n  deny: [$WORK/a]", "2:10", "only $HOME expands"},
      {"file:\n  deny: ['']", "2:10", "empty"},
      {"file:\n  deny: [\u201Ca\u201D]", "2:10", "typographic"},
      {"file:\n  deny: [caf\xE9]", "2:10", "UTF-8"},
      {"file:\n  deny: [\"a\\e[2J\"]", "2:10", "control character"},
      {"commands:\n  extra_block: ['(']", "2:17", "RE2"},
      {"mcp:\n  blocked: ['[a']", "2:13", "not closed"},
      {"cost:\n  alert_threshold: 2", "2:20", "from 0 to 1"},
      {"credentials:\n  - id: a", "2:5", "has no 'env_var'"},
      {"credentials: {ssh_agent: no}\ncapabilities: {git_ssh: yes}", "2:25", "keep one"},
      {"subprocesses:\n  outside:\n    a: []", "3:8", "empty"},
      {"policy_server:\n  url: https://a.test", "2:8", "only by managed policy"},
      {"file:\n  deny:\n    - ~/a\n      - ~/b", "3:7", "runs on into the next line"},
      {"file:\n  deny:\n    - ~/a, ~/b", "3:7", "several paths"},
      {"```yaml\nfile:\n```", "1:1", "Markdown fence"},
      {"{\n  // mine\n}", "2:3", "write #"},
      {"- a", "1:1", "`key: value`"},
  };
  for (const auto& [text, position, advice] : cases) {
    const std::string error = ErrorOf([text = text] { UserFile(text); });
    EXPECT_THAT(error, testing::StartsWith(std::string("policy.yaml:") + position + ": ")) << text;
    EXPECT_THAT(error, HasSubstr(advice)) << text;
  }
}

TEST(PolicyFile, AnErrorNeverQuotesASecret) {
  for (const char* text : {"network: {proxy: 'ftp://me:hunter2@proxy.test'}",
                           "secrets: {env_passthrough: [A=hunter2]}"}) {
    const std::string error = ErrorOf([&] { UserFile(text); });
    EXPECT_THAT(error,
                testing::AllOf(HasSubstr("policy.yaml:1:"), testing::Not(HasSubstr("hunter2"))));
  }
}

TEST(PolicyFile, OnlyAPathMayBeVeryLong) {
  const std::string name(20000, 'a');
  EXPECT_THAT(ValuesOf(Combine({UserFile("file: {deny: [" + name + "]}")}).file.deny),
              ElementsAre(name));
  EXPECT_THAT(ErrorOf([&] { UserFile("mcp: {blocked: [" + name + "]}"); }),
              HasSubstr("4096 bytes"));
}

TEST(PolicyFile, LimitsAreKept) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; ++i) {
    const std::vector<std::string> copies(8, "*a" + std::to_string(i - 1));
    bomb +=
        "a" + std::to_string(i) + ": &a" + std::to_string(i) + " [" + Join(copies, ", ") + "]\n";
  }
  EXPECT_THAT(ErrorOf([&] { UserFile(bomb); }), HasSubstr("with aliases expanded"));
  EXPECT_THAT(ErrorOf([] { UserFile("a: &a [*a]"); }), HasSubstr("contains itself"));
  EXPECT_THAT(ErrorOf([] { UserFile("a: " + std::string(5000, '[')); }),
              HasSubstr("policy.yaml:1:"));
  EXPECT_THAT(ErrorOf([] { UserFile("a: " + std::string(20, '[') + std::string(20, ']')); }),
              HasSubstr("16 levels"));
  EXPECT_THAT(ErrorOf([] { UserFile(std::string(kMaxPolicyBytes + 1, '#')); }), HasSubstr("1 MiB"));
}

TEST(PolicyVariable, SetsEachNetworkKey) {
  const Policy policy =
      Combine({UserFile("network: {local: false, allowed_hosts: [a.test], extra_hosts: [b.test]}"),
               ParseVariable("AGENTJAIL_NETWORK_LOCAL", "1"),
               ParseVariable("AGENTJAIL_NETWORK_ALLOWED_HOSTS", "C.test, d.test"),
               ParseVariable("AGENTJAIL_NETWORK_EXTRA_HOSTS", "[e.test]"),
               ParseVariable("AGENTJAIL_NETWORK_PUBLISH", "none"),
               ParseVariable("AGENTJAIL_NETPROXY", "true")});
  EXPECT_TRUE(policy.network.local && policy.network.netproxy && !policy.network.publish_auto);
  EXPECT_THAT(ValuesOf(policy.network.allowed_hosts.value_or(Entries())),
              ElementsAre("c.test", "d.test"));
  EXPECT_THAT(ValuesOf(policy.network.extra_hosts), ElementsAre("b.test", "e.test"));
  EXPECT_EQ(policy.network.extra_hosts[1].source, "AGENTJAIL_NETWORK_EXTRA_HOSTS");
  EXPECT_THAT(ErrorOf([] { ParseVariable("AGENTJAIL_NETWORK_LOCL", "1"); }), HasSubstr("'local'?"));
}

TEST(PolicySchema, TheShippedFileIsCurrent) {
  EXPECT_EQ(ReadFixture("../../../../policy/config/policy.schema.json"), PolicyJsonSchema())
      << "run: agentjailctl policy schema > policy/config/policy.schema.json";
}

TEST(PolicySchema, TheManualNamesEveryKey) {
  const std::string manual = ReadFixture("../../../../docs/policy.md");
  for (const Key& key : Keys()) {
    std::string name = key.name;
    if (const size_t star = name.find('*'); star != name.npos) name.replace(star, 1, "NAME");
    EXPECT_NE(manual.find("`" + name + "`"), manual.npos) << name;
  }
}

}  // namespace
}  // namespace agentjail
