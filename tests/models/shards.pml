/* split.ipp and inbox.hpp: three shards with a worker each, and a watcher that takes every lock to
 * move an actor. A sends a fact to C and then a rumour to B, which passes it on to C. The fact must
 * come first, each mailbox is touched only under its actor's lock, and nothing is lost or stuck.
 *
 * fault NO_COMMIT: a batch counts as soon as it is in one inbox
 * fault MOVE_BEFORE_DELIVERY: a wide hold leaves the batches where they are
 * fault EXPORTS_FIRST: a wide hold delivers what is unpublished before the inboxes
 * fault MOVE_WITH_ONE_LOCK: a wide hold takes only the first lock
 * fault SECOND_LOCK_WAITS: a narrow hold waits for its second lock, where it should only try it
 * fault ENDS_AT_OLD_HOME: a turn ends under its shard's lock though its actor has moved
 */
#define A 0
#define B 1
#define C 2
#define NOBODY 9

mtype = { go, fact, rumour };
byte owner[3] = NOBODY, home[3], moves = 2;
bool running[3], committed[3], knows, is_done;
chan box[3] = [2] of { mtype };
chan exports[3] = [2] of { byte, mtype };
chan inbox[3] = [3] of { byte, mtype, byte };  /* The last is the shard that must have committed. */

inline acquire(which) { atomic { owner[which] == NOBODY -> owner[which] = me } }
inline deliver(whom, kind) { assert(owner[home[whom]] == me); box[whom] ! kind }

inline take_inboxes() {
    for (at : 0 .. 2) { do :: inbox[at] ? to, what, from -> deliver(to, what) :: empty(inbox[at]) -> break od }
}
inline take_exports() {
    for (at : 0 .. 2) { do :: exports[at] ? to, what -> deliver(to, what) :: empty(exports[at]) -> break od }
}
inline forget() { at = 0; to = 0; what = 0; from = 0 }

inline take_all() {
    acquire(0);
#ifndef MOVE_WITH_ONE_LOCK
    acquire(1); acquire(2);
#endif
    atomic {
#if defined(EXPORTS_FIRST)
        take_exports(); take_inboxes();
#elif !defined(MOVE_BEFORE_DELIVERY)
        take_inboxes(); take_exports();
#endif
        forget()
    }
}
inline let_go() { atomic { for (at : 0 .. 2) { if :: owner[at] == me -> owner[at] = NOBODY :: else fi }; at = 0 } }

/* Each inbox gets its part in one step, and the shards go in order. */
inline publish() {
    committed[me] = false;
    for (part : 0 .. 2) {
        atomic {
            count = len(exports[me]);
            do
            :: count > 0 ->
                count--; exports[me] ? to, what;
                if :: home[to] == part -> inbox[part] ! to, what, me :: else -> exports[me] ! to, what fi
            :: else -> break
            od;
            forget()
        }
    };
    atomic { committed[me] = true; part = 0 }
}

inline take_inbox(whose) {
    atomic {
        do
        :: nempty(inbox[whose]) ->
            inbox[whose] ? <to, what, from>;
#ifndef NO_COMMIT
            if :: !committed[from] -> break :: else fi;
#endif
            inbox[whose] ? to, what, from; deliver(to, what)
        :: empty(inbox[whose]) -> break
        od;
        forget()
    }
}

inline route(whom, kind) {
    if :: owner[home[whom]] == me -> deliver(whom, kind) :: else -> exports[me] ! whom, kind fi
}

#define READY(it) (home[it] == me && !running[it] && len(box[it]) > 0)

proctype worker(byte me) {
    byte actor, at, to, from, part, count;
    mtype what, taken;
end: do
    ::  atomic {
            owner[me] == NOBODY && (READY(A) || READY(B) || READY(C)) -> owner[me] = me;
            if :: READY(A) -> actor = A :: READY(B) -> actor = B :: READY(C) -> actor = C fi;
            running[actor] = true; box[actor] ? taken;
            owner[me] = NOBODY;
            if
            :: actor == C && taken == fact -> knows = true
            :: actor == C && taken == rumour -> assert(knows); is_done = true
            :: else
            fi
        };
        acquire(me);
        atomic { if :: actor == A -> route(C, fact); route(B, rumour) :: actor == B -> route(C, rumour) :: else fi };
#ifndef ENDS_AT_OLD_HOME
        if :: home[actor] != me -> owner[me] = NOBODY; take_all() :: else fi;
#endif
        atomic { assert(owner[home[actor]] == me); running[actor] = false; actor = 0; taken = 0 };
        /* An ask takes the lock of the shard before its own too. */
        if
#ifdef SECOND_LOCK_WAITS
        :: me > 0 && owner[0] != me -> acquire(me - 1)
#else
        :: atomic { me > 0 && owner[me - 1] == NOBODY -> owner[me - 1] = me }; publish(); take_inbox(me - 1)
#endif
        :: skip
        fi;
        let_go()
    ::  atomic { owner[me] == NOBODY && len(exports[me]) > 0 -> owner[me] = me }; publish(); let_go()
    ::  atomic { owner[me] == NOBODY && len(inbox[me]) > 0 -> owner[me] = me }; take_inbox(me); let_go()
    od
}

proctype watcher(byte me) {
    byte at, to, from;
    mtype what;
    do
    ::  moves > 0 ->
        take_all();
        atomic { moves--; select(at : 0 .. 2); select(to : 0 .. 2); home[at] = to; forget() };
        let_go()
    :: else -> break
    od
}

init {
    atomic {
        home[A] = 0; home[B] = 1; home[C] = 2;
        box[A] ! go;
        run worker(0); run worker(1); run worker(2); run watcher(3)
    };
    timeout -> assert(is_done && moves == 0)
}
