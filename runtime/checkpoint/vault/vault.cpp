#include "checkpoint/vault/vault.h"

#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <thread>

#include "base/log.h"
#include "checkpoint/format/checksum.h"
#include "checkpoint/vault/records.h"
#include "checkpoint/vault/survey.h"
#include "checkpoint/vault/transfer.h"
#include "net/descriptor_passing.h"

namespace rankwise::checkpoint::vault {
namespace {

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

template <class... Requests>
bool Vault::dispatch(Link& link, const Json& message) {
  const auto answer_as = [&]<class Request>(Request request) {
    if (message.get("request", "") != Request::kName) return false;
    read_json(message["body"], request);
    if constexpr (requires { answer(std::move(request), link); }) {
      answer(std::move(request), link);
    } else {
      link.reply(answer(std::move(request)));
    }
    return true;
  };
  return (answer_as(Requests()) || ...);
}

bool Vault::dispatch_for(const std::optional<std::string>& session, Link& link,
                         const Json& message) {
  if (session == kLaterSession)
    return dispatch<List, Summarise, Describe, Read, Store, Release>(link, message);
  if (session && *session != this->session().id)
    throw PeerError("the ranks have started again without this node");
  return dispatch<List, Summarise, Describe, Read, Offer, Restore, Write, Store, AwaitWrite,
                  NoteStored>(link, message) ||
         (!session && dispatch<Hello, Session, GetSession, Keep, Begin, Lend, Compare, Seal, Poll,
                               Flush, Exit, Locate>(link, message));
}

void Vault::serve(Link link, const std::optional<std::string>& session) try {
  if (session) link.reply(Done());
  while (true) {
    const Json message = link.receive_json();
    try {
      if (!dispatch_for(session, link, message))
        throw Error("the nodes run different releases of Rankwise");
    } catch (const std::exception&) {
      // It would be taken for the bytes.
      if (message.get("request", "") == Read::kName) throw;
      link.reply_with_error();
    }
  }
} catch (const std::exception& error) {
  log_debug("a connection to the vault has ended: {}", error.what());
}

Hello::Reply Vault::answer(const Hello& request) {
  Lock lock(mutex_);
  if (session_process_ != 0 && session_process_ != request.process &&
      ::kill(session_process_, 0) == 0) {
    throw ConfigError(
        strformat("process {} takes snapshots of these checkpoints; to read them, call find_latest",
                  session_process_));
  }
  session_process_ = request.process;
  session_.id.clear();
  status_.whole = {};
  status_.copy_problem.clear();
  status_.writing.reset();
  shelf_.drop_unfinished();
  // A peer that was cut off must not write into a slot after it has been given out again.
  for (const int socket : arrivals_) ::shutdown(socket, SHUT_RDWR);
  changed_.wait(lock, [&] { return arrivals_.empty(); });
  return greeting_;
}

Done Vault::answer(const Exit&) {
  tell_({.owes_storage = false});
  ::_exit(0);
}

Done Vault::answer(const Release& request) {
  const std::vector<Holding> snapshots = shelf_.list();
  const Lock lock(mutex_);
  const bool is_in_use =
      ::kill(session_process_, 0) == 0 || std::ranges::any_of(snapshots, [&](const Holding& held) {
        return held.header.id.generation > request.generation;
      });
  return is_in_use ? Done() : answer(Exit());
}

Done Vault::answer(Session request) {
  tell_({.owes_storage = !request.directory.empty(),
         .address = strformat("{} {} {}", checksum_of(request.directory), greeting_.port,
                              greeting_.secret)});
  const Lock lock(mutex_);
  session_ = std::move(request);
  return {};
}

Session Vault::answer(const GetSession&) { return session(); }

Done Vault::answer(const Keep& request) {
  shelf_.keep(request);
  return {};
}

Done Vault::answer(Seal request) {
  const SnapshotId id = request.id;
  if (const std::optional<Span> pod = shelf_.seal(std::move(request)))
    std::thread(&Vault::copy_to_peer, this, id, *pod, session()).detach();
  return {};
}

void Vault::copy_to_peer(SnapshotId id, Span pod, const Session& session) {
  const double cpu_before = cpu_seconds();
  std::string problem;
  try {
    shelf_.finish_own_part(id);
    if (session.peer) {
      Link link = Link::remote(session, *session.peer);
      send_part(shelf_, link, id, pod.first_rank, false);
    }
  } catch (const std::exception& error) {
    problem = error.what();
  }
  const Lock lock(mutex_);
  if (session_.id != session.id) return;
  status_.copy_problem = problem;
  if (problem.empty()) status_.whole = id;
  if (!status_.writing) status_.cpu_seconds = cpu_seconds() - cpu_before;
  changed_.notify_all();
}

Status Vault::answer(const Poll& request) {
  Lock lock(mutex_);
  const std::string id = session_.id;
  changed_.wait(lock, [&] {
    return request.until <= status_.whole || !status_.copy_problem.empty() || session_.id != id;
  });
  // Asked for after every step, while the line grows with the job.
  std::string line = std::move(status_.stored.line);
  status_.stored.line.clear();
  Status status = status_;
  status_.stored.line = std::move(line);
  status.seconds_since_write = std::chrono::duration<double>(Clock::now() - written_at_).count();
  status.seconds_writing = std::chrono::duration<double>(Clock::now() - write_began_at_).count();
  return status;
}

Done Vault::answer(const Flush&) {
  flush(false);
  return {};
}

Inventory Vault::answer(const List& request) {
  if (request.check) shelf_.check(*request.check);
  std::vector<Holding> snapshots = shelf_.list();
  const Lock lock(mutex_);
  return {std::move(snapshots), status_.stored, is_leaving_};
}

Summarise::Reply Vault::answer(const Summarise& request) {
  const Shelf::Part part = shelf_.part(request.id, request.first_rank);
  std::vector<std::string> summaries;
  summaries.reserve(part.ranks.size());
  for (const RankPart& rank : part.ranks)
    summaries.push_back(
        summary_of(rank, part.header, request.first_rank + static_cast<int>(summaries.size())));
  return summaries;
}

Done Vault::answer(const Restore& request) {
  Link link = Link::remote(session(), request.to);
  send_part(shelf_, link, request.id, request.first_rank, true);
  return {};
}

Done Vault::answer(const Write& request) {
  if (!request.in_background) {
    const std::lock_guard in_turn(flush_mutex_);
    Lock lock(mutex_);
    if (request.newest && request.newest <= status_.stored.covers) return {};
    lock.unlock();
    write(std::nullopt, session());
    return {};
  }
  const Lock lock(mutex_);
  status_.writing = request.in_background;
  write_began_at_ = Clock::now();
  std::thread([this, id = request.in_background, of = session_] {
    try {
      write(id, of);
    } catch (const std::exception& error) {
      if (session().id == of.id) log_warning("a snapshot did not reach storage: {}", error.what());
    }
  }).detach();
  return {};
}

void Vault::write(std::optional<SnapshotId> only, const Session& session) {
  const std::lock_guard one_at_a_time(writer_mutex_);
  const auto end = [&](const std::string& problem) {
    const Lock lock(mutex_);
    if (session_.id != session.id) return;
    if (only) status_.writing.reset();
    status_.write_problem = problem;
    written_at_ = Clock::now();
    changed_.notify_all();
  };
  try {
    writer_.write(session, only, [&] { return this->session().id == session.id; });
  } catch (const std::exception& error) {
    end(error.what());
    throw;
  }
  end("");
}

Stored Vault::answer(const AwaitWrite&) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return !status_.writing; });
  lock.unlock();
  const std::lock_guard also_one_of_an_earlier_session(writer_mutex_);
  lock.lock();
  return status_.stored;
}

Done Vault::answer(const NoteStored& request) {
  const Lock lock(mutex_);
  if (request.stored.covers > status_.stored.covers) status_.write_problem.clear();
  if (request.stored.covers >= status_.stored.covers) status_.stored = request.stored;
  return {};
}

void Vault::answer(const Lend& request, Link& link) {
  send_parcel(link.socket(), "S", {shelf_.lend(request.slot).get()});
}

void Vault::answer(const Read& request, Link& link) {
  const TensorBytes piece = shelf_.piece(request.id, request.checksum);
  if (request.offset > piece.bytes.size() || request.size > piece.bytes.size() - request.offset)
    throw Error("no such range");
  link.send_bytes(piece.bytes.subspan(request.offset, request.size));
}

void Vault::answer(Offer request, Link& link) {
  const auto note = [&](bool is_arriving) {
    const Lock lock(mutex_);
    if (is_arriving && session_.id.empty()) throw PeerError("the ranks have started again");
    is_arriving ? void(arrivals_.insert(link.socket().get()))
                : void(arrivals_.erase(link.socket().get()));
    changed_.notify_all();
  };
  note(true);
  try {
    receive_part(shelf_, link, std::move(request));
  } catch (...) {
    note(false);
    throw;
  }
  note(false);
  link.reply(Done());
}

Session Vault::session() {
  const Lock lock(mutex_);
  return session_;
}

protocol::VaultNews Vault::news() {
  const std::vector<Holding> snapshots = shelf_.list();
  const Lock lock(mutex_);
  protocol::VaultNews news{.saved_step = status_.stored.step};
  if (session_.directory.empty()) return news;
  for (const Holding& snapshot : snapshots) {
    if (!snapshot.parts.empty() && snapshot.header.id > status_.stored.covers)
      news.unsaved_step = snapshot.header.save.key.step;
  }
  return news;
}

void Vault::flush(bool is_leaving) {
  {
    const Lock lock(mutex_);
    is_leaving_ = is_leaving;
  }
  if (!news().unsaved_step) return;
  const Session own = session();
  const std::vector<Holding> holdings = shelf_.list();
  if (holdings.empty() || (is_leaving && is_held_by_those_who_stay(own, holdings))) return;
  const Write request{.newest = holdings.back().header.id};
  // The first that answers leads. It serves one caller at a time, and the later find nothing to do.
  for (int vault = 0; vault < own.own; ++vault) {
    try {
      return void(Link::remote(own, vault).ask(request));
    } catch (const PeerError& error) {
      log_debug("{}", error.what());
    }
  }
  answer(request);
}

}  // namespace rankwise::checkpoint::vault
