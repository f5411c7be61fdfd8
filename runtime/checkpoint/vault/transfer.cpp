#include "checkpoint/vault/transfer.h"

#include "base/strformat.h"

namespace rankwise::checkpoint::vault {

void send_part(Shelf& shelf, Link& link, SnapshotId id, int first_rank, bool is_restore) {
  Shelf::Part part = shelf.part(id, first_rank);
  const Checksums lacking =
      link.ask(Offer{part.header, first_rank, std::move(part.ranks), is_restore});
  for (const std::string& checksum : lacking.all) link.send_bytes(shelf.piece(id, checksum).bytes);
  link.receive<Done>();
}

void receive_part(Shelf& shelf, Link& link, Offer offer) {
  const Shelf::Arrival arrival = shelf.expect(offer);
  link.reply(Checksums{arrival.checksums});
  bool is_sound = true;
  for (const std::string& checksum : arrival.checksums) {
    const Place& place = arrival.places.at(checksum);
    is_sound = link.receive_checked(arrival.memory->range(place.offset, place.size)) == checksum &&
               is_sound;
  }
  if (!is_sound) {
    throw Error(
        strformat("the snapshot of step {} of rank {} does not match its checksums after its way "
                  "to another node",
                  offer.header.save.key.step, offer.first_rank));
  }
  shelf.accept(std::move(offer), arrival);
}

}  // namespace rankwise::checkpoint::vault
