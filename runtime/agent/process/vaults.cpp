#include "agent/process/vaults.h"

#include <algorithm>

#include "agent/process/process_tree.h"
#include "base/json_fields.h"
#include "base/system.h"
#include "base/text.h"
#include "net/descriptor_passing.h"
#include "net/socket.h"
#include "protocol/report.h"

namespace rankwise::agent {
namespace {

constexpr std::size_t kMaxVaults = 64;

}  // namespace

Vaults::Vaults(Reactor& reactor, Console& console)
    : reactor_(reactor),
      console_(console),
      name_("rankwise-vault-" + random_name()),
      listener_(listen_local(name_)),
      watch_(reactor, listener_.get(), [this] { accept(); }) {}

void Vaults::accept() try {
  Fd socket = accept_connection(listener_);
  vaults_.remove_if([](const Vault& vault) { return !vault.link; });
  if (!socket || !is_from_a_rank(socket) || vaults_.size() == kMaxVaults) return;
  Vault& vault = vaults_.emplace_back(reactor_, console_);
  const auto [out, err] = vault.output.take_writers();
  send_parcel(socket, "V", {out.get(), err.get()});
  vault.link.emplace(reactor_, Channel(std::move(socket), protocol::kMaxVaultMessageBytes),
                     [this, &vault] { read(vault); });
} catch (const Error& error) {
  console_.say(LogLevel::debug,
               error.what());  // the rank has gone, or is told by the closed socket
}

void Vaults::read(Vault& vault) {
  try {
    while (const std::optional<std::string> text = vault.link->receive()) {
      protocol::VaultNews news{.process = vault.news.process};
      read_json(Json::parse(*text), news);
      vault.open_orders -= static_cast<int>(news.is_done);
      vault.owes_storage = news.owes_storage.value_or(vault.owes_storage);
      vault.address = one_line(news.address.value_or(vault.address));
      vault.news = std::move(news);
    }
  } catch (const Error&) {
    vault.link.reset();
    vault.open_orders = 0;
    has_lost_one_ = has_lost_one_ || vault.owes_storage;
  }
  vault.output.drain();
}

bool Vaults::includes(pid_t process) {
  return std::ranges::any_of(vaults_, [&](Vault& vault) {
    if (vault.link && !vault.news.process) read(vault);
    return vault.link && vault.news.process == process;
  });
}

std::vector<std::string> Vaults::addresses() const {
  std::vector<std::string> addresses;
  for (const Vault& vault : vaults_) {
    if (vault.link && !vault.address.empty()) addresses.push_back(vault.address);
  }
  return addresses;
}

void Vaults::order(std::string_view order) {
  vaults_.remove_if([](const Vault& vault) { return !vault.link; });
  for (Vault& vault : vaults_) {
    vault.news = {.process = vault.news.process};
    ++vault.open_orders;
    vault.link->send(order);
  }
}

bool Vaults::is_busy() const {
  return std::ranges::any_of(vaults_, [](const Vault& vault) { return vault.open_orders > 0; });
}

protocol::VaultNews Vaults::news() const {
  protocol::VaultNews all;
  if (has_lost_one_)
    all.problem = "the process that held the snapshots ended before the last was in storage";
  for (const Vault& vault : vaults_) {
    if (vault.news.saved_step >= 0) all.saved_step = vault.news.saved_step;
    if (vault.news.unsaved_step >= 0) all.unsaved_step = vault.news.unsaved_step;
    if (all.problem.empty())
      all.problem = harmless_tail(vault.news.problem, protocol::kMaxLogTailBytes);
  }
  return all;
}

Deadline Vaults::advance(Time now) {
  Deadline next = kNoDeadline;
  for (Vault& vault : vaults_) next = std::min(next, vault.output.advance(now));
  return next;
}

}  // namespace rankwise::agent
