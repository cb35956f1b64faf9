#include "daemon/network/redirect.h"

#include <libmnl/libmnl.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/table.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

// These follow the C library's headers, to which they give way.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>

#include <memory>

#include "daemon/network/namespace.h"
#include "policy/network/name_table.h"
#include "policy/network/wire.h"

namespace agentjail::net {
namespace {

constexpr uint32_t kLoopbackIndex = 1;
constexpr char kTableName[] = "agentjail";
constexpr char kChainName[] = "output";
constexpr int kDestinationNatPriority = -100;
constexpr uint16_t kDnsPort = 53;

std::string BytesOf(const Address& address) {
  return {address.bytes().end() - (address.is_v4() ? 4 : 16), address.bytes().end()};
}

std::string BigEndian(uint32_t value, size_t width) {
  std::string bytes;
  AppendNumber(bytes, value, width);
  return bytes;
}

class BatchWriter {
 public:
  // Room for one message, which Commit then appends.
  char* Draft() { return (draft_ = {}).data(); }
  void Commit() {
    auto* header = reinterpret_cast<nlmsghdr*>(draft_.data());
    header->nlmsg_seq = ++sequence_;
    messages_.append(draft_.data(), header->nlmsg_len);
  }
  const std::string& messages() const { return messages_; }

 private:
  alignas(nlmsghdr) std::array<char, 4096> draft_;
  std::string messages_;
  uint32_t sequence_ = 0;
};

template <typename Body>
nlmsghdr* StartRouteMessage(BatchWriter& batch, uint16_t type, const Body& body) {
  nlmsghdr* header = mnl_nlmsg_put_header(batch.Draft());
  header->nlmsg_type = type;
  header->nlmsg_flags = NLM_F_REQUEST | NLM_F_CREATE | NLM_F_REPLACE | NLM_F_ACK;
  *static_cast<Body*>(mnl_nlmsg_put_extra_header(header, sizeof body)) = body;
  return header;
}

// ip address add 198.18.0.1/32 dev lo. With only 127.0.0.1, getaddrinfo's AI_ADDRCONFIG takes the
// machine to have no IPv4.
void AddSandboxAddress(BatchWriter& batch) {
  const ifaddrmsg address{.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = kLoopbackIndex};
  mnl_attr_put_u32(StartRouteMessage(batch, RTM_NEWADDR, address), IFA_LOCAL,
                   htonl(kSandboxAddress));
  batch.Commit();
}

// ip route add local default dev lo
void AddLocalRoute(BatchWriter& batch, uint8_t family) {
  const rtmsg route{.rtm_family = family,
                    .rtm_table = RT_TABLE_LOCAL,
                    .rtm_protocol = RTPROT_BOOT,
                    .rtm_scope = RT_SCOPE_HOST,
                    .rtm_type = RTN_LOCAL};
  nlmsghdr* header = StartRouteMessage(batch, RTM_NEWROUTE, route);
  mnl_attr_put_u32(header, RTA_OIF, kLoopbackIndex);
  if (family == AF_INET) mnl_attr_put_u32(header, RTA_PREFSRC, htonl(kSandboxAddress));
  batch.Commit();
}

class NatRule {
 public:
  NatRule& Protocol(uint8_t protocol) {
    nftnl_expr* meta = Add("meta");
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_KEY, NFT_META_L4PROTO);
    nftnl_expr_set_u32(meta, NFTNL_EXPR_META_DREG, NFT_REG_1);
    return Compare(NFT_CMP_EQ, BigEndian(protocol, 1));
  }

  NatRule& Field(uint32_t header, uint32_t offset, uint32_t comparison, const std::string& value) {
    nftnl_expr* payload = Add("payload");
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_BASE, header);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_LEN, value.size());
    nftnl_expr_set_u32(payload, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
    return Compare(comparison, value);
  }

  NatRule& NotTo(uint32_t offset, const std::string& prefix) {
    return Field(NFT_PAYLOAD_NETWORK_HEADER, offset, NFT_CMP_NEQ, prefix);
  }

  // Ends the rule with its translation, and appends it.
  void SendTo(const Address& relay, uint16_t flags, BatchWriter& batch) {
    const uint16_t family = relay.is_v4() ? NFPROTO_IPV4 : NFPROTO_IPV6;
    Load(NFT_REG_1, BytesOf(relay));
    Load(NFT_REG_2, BigEndian(kRelayPort, 2));
    nftnl_expr* nat = Add("nat");
    nftnl_expr_set_u32(nat, NFTNL_EXPR_NAT_TYPE, NFT_NAT_DNAT);
    nftnl_expr_set_u32(nat, NFTNL_EXPR_NAT_FAMILY, family);
    nftnl_expr_set_u32(nat, NFTNL_EXPR_NAT_REG_ADDR_MIN, NFT_REG_1);
    nftnl_expr_set_u32(nat, NFTNL_EXPR_NAT_REG_PROTO_MIN, NFT_REG_2);
    nftnl_rule_set_str(rule_.get(), NFTNL_RULE_TABLE, kTableName);
    nftnl_rule_set_str(rule_.get(), NFTNL_RULE_CHAIN, kChainName);
    flags |= NLM_F_CREATE | NLM_F_APPEND;
    nftnl_rule_nlmsg_build_payload(
        nftnl_nlmsg_build_hdr(batch.Draft(), NFT_MSG_NEWRULE, family, flags, 0), rule_.get());
    batch.Commit();
  }

 private:
  nftnl_expr* Add(const char* name) {
    nftnl_expr* expression = nftnl_expr_alloc(name);
    if (expression == nullptr || rule_ == nullptr) throw std::bad_alloc();
    nftnl_rule_add_expr(rule_.get(), expression);
    return expression;
  }

  NatRule& Compare(uint32_t comparison, const std::string& value) {
    nftnl_expr* compare = Add("cmp");
    nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
    nftnl_expr_set_u32(compare, NFTNL_EXPR_CMP_OP, comparison);
    nftnl_expr_set(compare, NFTNL_EXPR_CMP_DATA, value.data(), value.size());
    return *this;
  }

  void Load(uint32_t target, const std::string& value) {
    nftnl_expr* immediate = Add("immediate");
    nftnl_expr_set_u32(immediate, NFTNL_EXPR_IMM_DREG, target);
    nftnl_expr_set(immediate, NFTNL_EXPR_IMM_DATA, value.data(), value.size());
  }

  std::unique_ptr<nftnl_rule, decltype(&nftnl_rule_free)> rule_{nftnl_rule_alloc(),
                                                                nftnl_rule_free};
};

// The batch only adds tables, chains and rules. A set, or any deletion, would make the close of
// the netlink socket wait for an RCU grace period, which is longer than a whole launch.
void BeginNatChain(BatchWriter& batch, uint16_t family) {
  const std::unique_ptr<nftnl_table, decltype(&nftnl_table_free)> table(nftnl_table_alloc(),
                                                                        nftnl_table_free);
  const std::unique_ptr<nftnl_chain, decltype(&nftnl_chain_free)> chain(nftnl_chain_alloc(),
                                                                        nftnl_chain_free);
  if (!table || !chain) throw std::bad_alloc();
  nftnl_batch_begin(batch.Draft(), 0);
  batch.Commit();

  nftnl_table_set_str(table.get(), NFTNL_TABLE_NAME, kTableName);
  nftnl_table_nlmsg_build_payload(
      nftnl_nlmsg_build_hdr(batch.Draft(), NFT_MSG_NEWTABLE, family, NLM_F_CREATE, 0), table.get());
  batch.Commit();

  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_TABLE, kTableName);
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_NAME, kChainName);
  nftnl_chain_set_str(chain.get(), NFTNL_CHAIN_TYPE, "nat");
  nftnl_chain_set_u32(chain.get(), NFTNL_CHAIN_HOOKNUM, NF_INET_LOCAL_OUT);
  nftnl_chain_set_s32(chain.get(), NFTNL_CHAIN_PRIO, kDestinationNatPriority);
  nftnl_chain_nlmsg_build_payload(
      nftnl_nlmsg_build_hdr(batch.Draft(), NFT_MSG_NEWCHAIN, family, NLM_F_CREATE, 0), chain.get());
  batch.Commit();
}

NetlinkBatch EndNatChain(BatchWriter& batch) {
  nftnl_batch_end(batch.Draft(), 0);
  batch.Commit();
  return {NETLINK_NETFILTER, batch.messages()};
}

std::vector<NetlinkBatch> BuildIpv4() {
  BatchWriter routes;
  AddSandboxAddress(routes);
  AddLocalRoute(routes, AF_INET);

  const Address relay = Address::Parse(kRelayAddress).value_or(Loopback4());
  BatchWriter rules;
  BeginNatChain(rules, NFPROTO_IPV4);
  NatRule()
      .Protocol(IPPROTO_UDP)
      .Field(NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(udphdr, dest), NFT_CMP_EQ,
             BigEndian(kDnsPort, 2))
      .SendTo(relay, 0, rules);
  NatRule()
      .Protocol(IPPROTO_TCP)
      .NotTo(offsetof(iphdr, daddr), BigEndian(IN_LOOPBACKNET, 1))
      .NotTo(offsetof(iphdr, daddr), BigEndian(kSandboxAddress, 4))
      .SendTo(relay, NLM_F_ACK, rules);
  return {{NETLINK_ROUTE, routes.messages()}, EndNatChain(rules)};
}

std::vector<NetlinkBatch> BuildIpv6() {
  BatchWriter routes;
  AddLocalRoute(routes, AF_INET6);

  BatchWriter rules;
  BeginNatChain(rules, NFPROTO_IPV6);
  NatRule()
      .Protocol(IPPROTO_TCP)
      .NotTo(offsetof(ip6_hdr, ip6_dst), BytesOf(Loopback6()))
      .SendTo(Loopback6(), NLM_F_ACK, rules);
  return {{NETLINK_ROUTE, routes.messages()}, EndNatChain(rules)};
}

}  // namespace

const std::vector<NetlinkBatch>& RedirectIpv4() {
  static const std::vector<NetlinkBatch> batches = BuildIpv4();
  return batches;
}

const std::vector<NetlinkBatch>& RedirectIpv6() {
  static const std::vector<NetlinkBatch> batches = BuildIpv6();
  return batches;
}

}  // namespace agentjail::net
