/* turn.hpp, actor_cell.hpp and outbox.hpp: two actors move freely between two workers, while
 * the watcher empties the outboxes of running handlers. An outside thread sends to actor 0, whose
 * handler sends to actor 1. One turn at a time, and every message handled once and in order.
 *
 * fault TAIL_FIRST: the outbox publishes a slot before it is filled
 * fault NO_FLUSH: a full outbox is not flushed
 * fault NO_COLLECT: a turn ends without delivering its sends
 * fault STAYS_RECEPTIVE: a delivery schedules an actor that is running
 * fault REST_GOES_LAST: the rest of a batch goes behind what has come since
 * fault NO_SECOND_LOOK: a turn ends without looking at the mailbox again
 */
#define ORDERS 2    /* From the outside thread. */
#define SENDS 3     /* By each handler of actor 0: one more than an outbox holds. */
#define SLOTS 2
#define ALL (ORDERS * SENDS)

bool lock;
chan jobs = [4] of { bit };
chan box[2] = [ALL] of { byte };
bool receptive[2] = true;
byte turns[2], handled[2], sent;

typedef outbox { byte head, tail, slot[SLOTS]; bool lent }
outbox out[2];

inline acquire() { atomic { !lock -> lock = true } }

inline deliver(to, number) {
    box[to] ! number;
    if
    :: receptive[to] ->
#ifndef STAYS_RECEPTIVE
        receptive[to] = false;
#endif
        jobs ! to
    :: else
    fi
}

inline collect(whose) {
    last = out[whose].tail;
    at = out[whose].head;
    do :: at < last -> atomic { deliver(1, out[whose].slot[at % SLOTS]); at++ } :: else -> break od;
    atomic { out[whose].head = last; at = 0; last = 0 }
}

inline post() {
    sent++;
#ifdef TAIL_FIRST
    out[me].tail++; out[me].slot[(out[me].tail - 1) % SLOTS] = sent;
#else
    out[me].slot[out[me].tail % SLOTS] = sent; out[me].tail++;
#endif
#ifndef NO_FLUSH
    if :: out[me].tail - out[me].head == SLOTS -> acquire(); collect(me); lock = false :: else fi
#endif
}

inline move(source, sink) { do :: nempty(source) -> source ? number; sink ! number :: empty(source) -> break od }

active [2] proctype worker() {
    chan batch = [ALL] of { byte };
    byte me = _pid, number, at, last, count;
    bit actor;
    do
    ::  atomic { !lock && nempty(jobs) -> lock = true; jobs ? actor; move(box[actor], batch) };
        turns[actor]++; assert(turns[actor] == 1);
        out[me].lent = true;
        lock = false;
        do
        ::  atomic { batch ? number; handled[actor]++; assert(number == handled[actor]) };
            do :: actor == 0 && count < SENDS -> post(); count++ :: else -> count = 0; break od;
            if :: nempty(batch) :: break fi
        od;
        acquire();
        atomic {
#ifndef REST_GOES_LAST
            move(box[actor], batch);
#endif
            move(batch, box[actor]); number = 0
        };
#ifndef NO_COLLECT
        collect(me);
#endif
        atomic {
            out[me].lent = false;
            turns[actor]--;
            if
#ifndef NO_SECOND_LOOK
            :: len(box[actor]) > 0 -> jobs ! actor
#else
            :: false
#endif
            :: else -> receptive[actor] = true
            fi;
            actor = 0;
            lock = false
        }
    od
}

active proctype outside() {
    byte number;
    do :: number < ORDERS -> acquire(); number++; deliver(0, number); lock = false :: else -> break od
}

active proctype watcher() {
    byte at, last;
    do
    :: atomic { !lock && out[0].lent && out[0].head != out[0].tail -> lock = true }; collect(0); lock = false
    :: atomic { !lock && out[1].lent && out[1].head != out[1].tail -> lock = true }; collect(1); lock = false
    od
}

active proctype at_rest() { timeout -> assert(handled[1] == ALL) }
