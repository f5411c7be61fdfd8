#pragma once

#include "checkpoint/vault/link.h"
#include "checkpoint/vault/shelf.h"

/// One pod's part of a snapshot, from one vault to another. Only the pieces that the receiver lacks
/// travel, so state that both pods hold is never sent.
namespace rankwise::checkpoint::vault {

void send_part(Shelf& shelf, Link& link, SnapshotId id, int first_rank, bool is_restore);
/// Answers the offer, all but the last Done.
void receive_part(Shelf& shelf, Link& link, Offer offer);

}  // namespace rankwise::checkpoint::vault
