// A file as a shovel's source, and one as its destination: the model for ends of your own.
#pragma once

#include <coppice/broker/inlets.hpp>
#include <coppice/broker/link.hpp>

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "output.hpp"

namespace file_shovel {

namespace cp = coppice;
namespace broker = coppice::broker;

/// With its line ending, if it has one.
inline constexpr std::size_t longest_line = 1U << 20U;

struct Line {
    std::uint64_t offset;
    std::string bytes;
};

struct Sample {
    std::uint64_t offset = 0;
    std::string bytes{};
};

/// What the source and the program that runs it share.
struct Reading {
    const File& file;
    std::uint64_t settled;  ///< The source has let go of all before this offset.
    cp::duration interval;  ///< Between lines; zero for no limit.
    std::string fault{};    ///< Why it ran dry before the file's end.
    Sample first{};
    Sample latest{};
};

/// A loan is just an offset, and taking loans back is a rewind. The destination recognises a line
/// that it has already, so one that comes again does no harm.
class FileSource {
    struct Due {};

public:
    using messages =
        cp::messages<broker::subscribe<Line>, broker::credit, broker::settle, broker::close, Due>;

    explicit FileSource(Reading* shared) : reading_(*shared) {}

    void on(broker::subscribe<Line> request) {
        rewind();
        link_ = {request.link, std::move(request.to), request.settled_on_delivery};
        link_.subscriber.send(broker::ready{.link = link_.id, .keeps_acks = true});
    }

    void on(broker::credit granted, cp::context& context) {
        if (granted.link != link_.id) return;
        link_.limit = granted.limit;
        deliver(context);
    }

    void on(broker::settle request, cp::context& context) {
        const auto loan = link_.loans.find(request.sequence);
        if (request.link != link_.id || loan == link_.loans.end()) return;
        if (request.how != broker::settlement::ack)
            return context.fail("a file cannot take a line back");
        link_.loans.erase(loan);
        reading_.settled = link_.loans.empty() ? position_ : link_.loans.begin()->second;
        deliver(context);
    }

    void on(broker::close request) {
        if (request.link == link_.id) rewind();
    }

    void on(Due, cp::context& context) {
        is_pacing_ = false;
        deliver(context);
    }

private:
    struct link_state {
        broker::link_id id = broker::no_link;
        broker::consumer<Line> subscriber{};
        bool settles_on_delivery = false;
        std::uint64_t sequence = 0;
        std::uint64_t limit = 0;
        std::map<std::uint64_t, std::uint64_t> loans{};  ///< The offset of each sequence.
        bool is_dry = false;
    };

    static constexpr std::size_t chunk = 65'536;

    void rewind() {
        link_ = link_state();
        position_ = reading_.settled;
        buffer_.clear();
        used_ = 0;
    }

    void deliver(cp::context& context) {
        while (link_.sequence < link_.limit && !link_.is_dry && !is_pacing_) {
            const std::size_t size = size_of_next_line();
            link_.is_dry = size == 0;
            if (link_.is_dry || must_wait(context)) break;
            if (!link_.settles_on_delivery) link_.loans.emplace(link_.sequence, position_);
            link_.subscriber.send(broker::delivery<Line>{
                link_.id, link_.sequence++, {{position_, buffer_.substr(used_, size)}}});
            used_ += size;
            position_ += size;
            if (link_.settles_on_delivery) reading_.settled = position_;
        }
        if (link_.is_dry && link_.loans.empty()) link_.subscriber.send(broker::exhausted{link_.id});
    }

    /// 0 at the file's end, or at a fault.
    std::size_t size_of_next_line() {
        std::size_t end = buffer_.find('\n', used_);
        while (end == std::string::npos && buffer_.size() - used_ <= longest_line) {
            buffer_.erase(0, std::exchange(used_, 0));
            const std::size_t searched = buffer_.size();
            if (!read_on(position_ + searched)) return 0;
            if (buffer_.size() == searched) return searched;
            end = buffer_.find('\n', searched);
        }
        if (end != std::string::npos && end - used_ < longest_line) return end + 1 - used_;
        reading_.fault = reading_.file.path() + ": the line at byte " + std::to_string(position_) +
                         " is longer than the limit of " + std::to_string(longest_line) +
                         " bytes; all before it were moved";
        return 0;
    }

    /// Adds the file's bytes from `offset` on to the buffer. It then reads again what it read last
    /// and first, so that it never joins the bytes of two versions of the file.
    bool read_on(std::uint64_t offset) {
        const File& file = reading_.file;
        const std::string more = file.read(offset, chunk);
        for (const Sample* seen : {&reading_.latest, &reading_.first}) {
            if (file.read(seen->offset, seen->bytes.size()) == seen->bytes) continue;
            reading_.fault = file.path() +
                             " was rewritten or cut short during the run; its first " +
                             std::to_string(position_) + " bytes were moved as they had been";
            return false;
        }
        if (!more.empty()) reading_.latest = {offset, more};
        if (reading_.first.bytes.empty()) reading_.first = reading_.latest;
        buffer_ += more;
        return true;
    }

    /// After a delay, it catches up on a tenth of a second's lines at most.
    bool must_wait(cp::context& context) {
        if (reading_.interval == cp::duration::zero()) return false;
        const cp::time_point now = context.now();
        due_ = std::max(due_.value_or(now), now - std::chrono::milliseconds{100});
        is_pacing_ = *due_ > now;
        if (is_pacing_) {
            context.after(this, *due_ - now, Due{});
        } else {
            *due_ += reading_.interval;
        }
        return is_pacing_;
    }

    Reading& reading_;
    link_state link_;
    std::uint64_t position_ = 0;  // Of the next line, which begins at `used_` in the buffer.
    std::string buffer_;
    std::size_t used_ = 0;
    std::optional<cp::time_point> due_;
    bool is_pacing_ = false;
};

/// Gathers whatever has arrived, syncs it in one go, and only then confirms it.
class FileDestination {
    struct Commit {};

public:
    using messages = cp::messages<broker::open, broker::publish<Line>, broker::inlet_down, Commit>;

    explicit FileDestination(Output* output) : output_(*output) {}

    void on(broker::open request, cp::context& context) {
        inlets_.add(std::move(request), this, context);
    }
    void on(broker::inlet_down gone) { inlets_.forget(gone.link); }

    void on(const broker::publish<Line>& incoming, cp::context& context) {
        if (!inlets_.admit(incoming.link)) return;
        const Line& line = incoming.content.body;
        const std::uint64_t expected = output_.offset() + gathered_.size();
        if (line.offset > expected) return context.fail("lines were lost on the way");
        if (line.offset == expected) {
            gathered_ += line.bytes;
            ++lines_;
        }
        if (owed_.empty()) context.self(this).send(Commit{});
        owed_.push_back({incoming.link, incoming.sequence, broker::verdict::accepted});
        if (gathered_.size() >= longest_line) on(Commit{});
    }

    void on(Commit) {
        if (!gathered_.empty()) output_.append(gathered_, std::exchange(lines_, 0));
        gathered_.clear();
        for (const broker::outcome& each : std::exchange(owed_, {})) inlets_.answer(each);
    }

private:
    Output& output_;
    broker::inlets inlets_;
    std::string gathered_;
    std::uint64_t lines_ = 0;
    std::vector<broker::outcome> owed_;
};

}  // namespace file_shovel
