/* pool.ipp and watcher.ipp: two workers, the watcher, and an outside thread that queues jobs at any
 * moment, or arms a timer that queues one. One job may queue another and then block for ever. Every
 * job is begun. An atomic block stands for a hold of the pool's lock. One tick may come at any moment,
 * and the others when every thread waits.
 *
 * variant TIMER: the last job comes by a timer
 * variant SHARED: two workers are wanted
 *
 * fault PARKS_WITHOUT_LOOKING: a worker parks with no last look at the pool's queue
 * fault WAKEUP_IS_FORGOTTEN: a wakeup that comes before its thread sleeps is lost
 * fault WATCHER_LEFT_ASLEEP: a worker is woken, and the ticks do not begin
 * fault STUCK_STILL_COUNTS: a worker that is stuck counts among those that are wanted
 * fault NO_THEFT: a worker that is stuck keeps its jobs
 * fault NO_CASCADE in SHARED: a worker that has taken its share wakes no other for the rest
 * fault LOOKS_BEFORE_SAYING_SO in TIMER: the watcher reads the timers before it asks for alerts
 */
#define JOBS 2
#define WATCHER 2

#ifndef TIMER
#define TIMER 0
#endif
#ifdef SHARED
#define WANTED 2
#else
#define WANTED 1
#endif

mtype = { parked, seeking, working };
mtype doing[2] = parked;
bool is_woken[3], is_asleep[3], is_poked[2], is_stuck[2], is_ticking, has_blocked;
bool has_timer, wants_alerts, knows_timer, ticks;
byte injected, own[2], queued, begun, early_ticks = 1, late_ticks = 4;

#ifdef STUCK_STILL_COUNTS
#define COUNTS(whom) (doing[whom] != parked)
#else
#define COUNTS(whom) (doing[whom] != parked && !is_stuck[whom])
#endif
#define MAY_WAKE (injected > 0 && doing[0] != seeking && doing[1] != seeking && COUNTS(0) + COUNTS(1) < WANTED)

inline unpark(whom) {
#ifdef WAKEUP_IS_FORGOTTEN
    is_woken[whom] = is_woken[whom] || is_asleep[whom]
#else
    is_woken[whom] = true
#endif
}

/* It decides under the lock, and `wake` follows with none. */
inline balance() {
    if
    :: MAY_WAKE && doing[0] == parked -> called = 1
    :: MAY_WAKE && doing[0] != parked && doing[1] == parked -> called = 2
    :: else
    fi;
    if
    :: called > 0 ->
        doing[called - 1] = seeking;
#ifndef WATCHER_LEFT_ASLEEP
        hurries = !is_ticking; is_ticking = true
#endif
    :: else
    fi
}

inline wake() {
    atomic { if :: called > 0 -> unpark(called - 1); called = 0 :: else fi };
    atomic { if :: hurries -> unpark(WATCHER); hurries = false :: else fi }
}

active [2] proctype worker() {
    byte me = _pid, called;
    bool hurries;
    do
    :: doing[me] == parked ->
        is_asleep[me] = true;
        atomic { is_woken[me] -> is_woken[me] = false; is_asleep[me] = false; is_poked[me] = false }
    :: atomic { doing[me] != parked && own[me] > 0 -> own[me]--; begun++; late_ticks = 4 };
        if
        :: atomic { !has_blocked -> has_blocked = true; own[me]++; queued++ }; false
        :: atomic { is_poked[me] = false; is_stuck[me] = false }
        fi
    :: atomic { doing[me] != parked && own[me] == 0 && injected > 0 ->
            doing[me] = working; is_stuck[me] = false; injected--; own[me]++;
#ifndef NO_CASCADE
            balance();
#endif
            /* No job is left to wait for a tick while a worker that is wanted is parked. */
            assert(!MAY_WAKE || doing[1 - me] != parked)
        };
        wake()
    :: atomic { doing[me] == working && own[me] == 0 && injected == 0 -> doing[me] = seeking; is_stuck[me] = false }
#ifdef PARKS_WITHOUT_LOOKING
    :: doing[me] != parked && own[me] == 0 && injected == 0 -> atomic { doing[me] = parked; is_stuck[me] = false }
#else
    :: atomic { doing[me] != parked && own[me] == 0 && injected == 0 -> doing[me] = parked; is_stuck[me] = false }
#endif
    od
}

inline count(whom) {
    if
    :: doing[whom] == working && is_poked[whom] ->
        is_stuck[whom] = true;
#ifndef NO_THEFT
        injected = injected + own[whom]; own[whom] = 0
#endif
    :: else
    fi;
    is_poked[whom] = doing[whom] != parked
}

active proctype watcher() {
    byte called;
    bool hurries;
    do
    ::  wants_alerts = false;
        ticks = is_ticking;
#ifdef LOOKS_BEFORE_SAYING_SO
        knows_timer = has_timer; wants_alerts = true;
#else
        wants_alerts = true; knows_timer = has_timer;
#endif
        is_asleep[WATCHER] = true;
        atomic {
            if
            :: is_woken[WATCHER] -> is_woken[WATCHER] = false
            :: knows_timer -> has_timer = false; injected++; late_ticks = 4; balance()
            :: ticks && (early_ticks > 0 || timeout && late_ticks > 0) ->
                if :: early_ticks > 0 -> early_ticks-- :: else -> late_ticks-- fi;
                /* A tick is needed only to get round a worker that is blocked. */
                assert(injected == 0 || doing[0] != parked || doing[1] != parked);
                count(0); count(1);
                is_ticking = doing[0] != parked || doing[1] != parked || injected > 0;
                balance()
            fi;
            is_asleep[WATCHER] = false
        };
        wake()
    od
}

active proctype outside() {
    byte called, sent;
    bool hurries;
    do
    :: atomic { sent < JOBS - TIMER -> sent++; queued++; injected++; balance() }; wake()
    :: atomic { TIMER && sent == JOBS - 1 -> sent++; queued++; has_timer = true };
        if :: wants_alerts -> unpark(WATCHER) :: else fi
    od
}

active proctype at_rest() { timeout && (late_ticks == 0 || !ticks) -> assert(begun == queued) }
