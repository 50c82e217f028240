// The bodies that an actor's handlers can reach.
#pragma once

#include <coppice/detail/actor/actor_cell.ipp>
#include <coppice/detail/actor/admission.ipp>
#include <coppice/detail/actor/background.ipp>
#include <coppice/detail/actor/backpressure.ipp>
#include <coppice/detail/actor/coroutines.ipp>
#include <coppice/detail/actor/lifecycle.ipp>
#include <coppice/detail/actor/mail.ipp>
#include <coppice/detail/actor/notice.ipp>
#include <coppice/detail/actor/request.ipp>
#include <coppice/detail/actor/sending.ipp>
#include <coppice/detail/actor/services.ipp>
#include <coppice/detail/actor/sorter.ipp>
#include <coppice/detail/base/blocks.ipp>
#include <coppice/detail/base/deadline_heap.ipp>
#include <coppice/detail/base/lock.ipp>
#include <coppice/detail/base/system.ipp>
#include <coppice/detail/mailbox/letter_queue.ipp>
#include <coppice/detail/node/journal.ipp>
#include <coppice/detail/node/kernel.ipp>
#include <coppice/detail/node/node.ipp>
#include <coppice/detail/node/operation.ipp>
#include <coppice/detail/node/path.ipp>
#include <coppice/detail/node/timers.ipp>
#include <coppice/detail/node/wait_graph.ipp>
#include <coppice/detail/node/worker.ipp>
