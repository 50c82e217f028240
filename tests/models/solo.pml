/* lock.hpp and lock.ipp: two workers and an outside thread take one lock. A worker may begin a solo
 * or resign between any two holds. A soloist's store to the lock has no fence, so here it waits in a
 * store buffer until a heavy fence, that thread's next store, or chance brings it to memory.
 * No two threads ever hold the lock, and each gets it in the end.
 *
 * variant FULL_FENCES: the system has no heavy fence, and both sides use ordinary ones
 *
 * fault NO_HEAVY_FENCE: a solo is ended with no fence
 * fault NO_SECOND_LOOK: a soloist does not look at the solo again after its store
 * fault IGNORES_HOLDER: a soloist does not look whether the lock was held before its solo began
 * fault NO_WAIT_FOR_SOLOIST: whoever has ended a solo does not wait for a hold that is under way
 * fault NO_ENDING_STATE: the solo shows as over before the fence
 * fault NO_CLAIM: a solo may begin before the last soloist has resigned
 */
#define NOBODY 3
#define ENDING 4
#define OUTSIDER 2

byte soloist = NOBODY, claimant = NOBODY, inside, finished;
bool is_taken, is_taken_solo, is_buffered[2];

#define FLUSH(thread) if :: is_buffered[thread] -> is_buffered[thread] = false; is_taken_solo = true :: else fi

inline critical() { inside++; assert(inside == 1); inside-- }

inline end_unless_mine() {
    do
    :: atomic { soloist == NOBODY || soloist == me -> break }
    :: atomic { soloist != NOBODY && soloist != me && soloist != ENDING ->
#ifdef NO_ENDING_STATE
            soloist = NOBODY
#else
            soloist = ENDING
#endif
        };
#ifndef NO_HEAVY_FENCE
        atomic { FLUSH(0); FLUSH(1) };
#endif
#ifndef NO_ENDING_STATE
        soloist = NOBODY;
#endif
        break
    od
}

inline hold_shared() {
    atomic { !is_taken -> is_taken = true };
    end_unless_mine();
#ifndef NO_WAIT_FOR_SOLOIST
    !is_taken_solo;
#endif
    critical();
    is_taken = false
}

inline hold() {
    has_held = false;
    if
    :: soloist == me ->
#ifdef FULL_FENCES
        is_taken_solo = true;
#else
        is_buffered[me] = true;
#endif
        if
#ifdef NO_SECOND_LOOK
        :: false
#else
        :: soloist != me
#endif
        :: else ->
            skip;
            if
#ifdef IGNORES_HOLDER
            :: false
#else
            :: is_taken
#endif
            :: else -> critical(); has_held = true
            fi
        fi;
        atomic { FLUSH(me) };
        is_taken_solo = false
    :: else
    fi;
    if :: !has_held -> hold_shared() :: else fi
}

inline begin_solo() {
    skip;
    if
#ifdef NO_CLAIM
    :: true ->
#else
    :: atomic { claimant == NOBODY || claimant == me -> claimant = me };
#endif
        atomic { if :: soloist == NOBODY -> soloist = me :: else fi }
    :: else
    fi
}

inline resign() {
    skip;
    if
    :: claimant == me ->
        atomic { if :: soloist == me -> soloist = NOBODY :: else fi };
        claimant = NOBODY
    :: else
    fi
}

active [2] proctype worker() {
    byte me = _pid, holds;
    bool has_held;
    do
    :: holds < 2 -> if :: begin_solo() :: resign() :: skip fi; hold(); holds++
    :: else -> break
    od;
    finished++
}

active proctype outsider() {
    byte me = OUTSIDER;
    hold_shared();
    /* This is for another lock of the same solo. */
    end_unless_mine();
    hold_shared();
    finished++
}

active proctype memory() { do :: atomic { is_buffered[0] -> FLUSH(0) } :: atomic { is_buffered[1] -> FLUSH(1) } od }

active proctype at_rest() { timeout -> assert(finished == 3) }
