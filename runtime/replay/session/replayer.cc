// Licensed under the MIT License.

// Decides for each run whether to replay it, to record it, or to leave it alone.

#include "jetson/replay/session/replayer.h"

#include "core/session/onnxruntime_run_options_config_keys.h"
#include "jetson/replay/mode.h"
#include "jetson/replay/session/obstacles.h"
#include "jetson/replay/session/trial.h"

namespace onnxruntime::replay {
namespace {

constexpr const char* kVariable = "ORT_CUDA_REPLAY";
constexpr size_t kMostPatterns = 512, kMostWithGraphs = 32;
constexpr int kMostFailures = 3, kTimedReplays = 32;
// To look a pattern up takes a few percent of the shortest runs. After this many in a row that can never have a
// graph, only one run in this many is looked up.
constexpr size_t kMostInVain = 32;
// Recordings are paid for from a share of the session's time, and from most of what replays have saved.
constexpr double kShareOfTime = 0.01, kShareOfGain = 0.9, kMostCredit = 1;
// A run waits a little for the lane that has its graph. The same graph in another lane is paid for in advance.
constexpr std::chrono::milliseconds kPatience{1};
constexpr double kCreditForAnotherLane = 0.02;
// An ordinary run winds up while the GPU is still at work, which its measured time does not show. A graph that adds
// work for the GPU must therefore win by this much.
constexpr double kOverlapSeconds = 10e-6;

// What is known of one pattern.
struct Entry {
  std::vector<const void*> fixed;  // The addresses that have been the same each time.
  std::array<std::shared_ptr<Graph>, kLanes> graphs;
  double ordinary_seconds = INFINITY, replay_seconds = INFINITY;  // The best of each.
  int failures = 0, replays = 0;
  bool is_new = true;
  size_t last_met = 0;

  bool HasGraph() const { return graphs != decltype(graphs){}; }
};

Mode ModeOf(const IExecutionProvider& cuda) {
  const Mode option = ParseMode(cuda.GetProviderOptions().at("replay"), "The option replay");
  const std::string text = Env::Default().GetEnvironmentVar(kVariable);
  const Mode variable = text.empty() ? kAuto : ParseMode(text, kVariable);
  return option == kAuto || variable == kOff ? variable : option;
}

bool AsksForCudnnAttention(const IExecutionProvider& cuda) {
  constexpr int kCudnnsBit = 8;
  const std::string variable = Env::Default().GetEnvironmentVar("ORT_ENABLE_CUDNN_FLASH_ATTENTION");
  return (std::stoi(cuda.GetProviderOptions().at("sdpa_kernel")) & kCudnnsBit) ||
         !(variable.empty() || variable == "0");
}

class SessionReplayer final : public Replayer {
 public:
  SessionReplayer(const SessionState& state, const std::vector<std::shared_ptr<CustomRegistry>>& custom)
      : state_(state) {
    if (const std::string obstacle = Prepare(custom); !obstacle.empty()) Note(obstacle);
  }

  ~SessionReplayer() override {
    entries_.clear();
    if (!setting_) return;
    for (Lane& lane : *lanes_) lane.Leave(&*setting_);
  }

  Report GetReport() const override {
    const std::lock_guard<std::mutex> lock(mutex_);
    return {replayed_, runs_ - replayed_, obstacle_};
  }

  Status Run(const Call& call) override {
    const bool is_looked_up = ++runs_ % kMostInVain == 0 || in_vain_ < kMostInVain;
    const Stream* stream = setting_ && is_looked_up ? StreamFor(call) : nullptr;
    if (stream == nullptr) return call.run_ordinarily();
    call.fetches.resize(call.manager.GetFeedsFetchesInfo().output_names.size());
    const Pattern pattern(call, *roles_, setting_->device);
    if (!pattern.obstacle.empty()) {
      Note(pattern.obstacle);
      return call.run_ordinarily();
    }

    Choice choice = Choose(pattern);
    if (choice.graph) return Replay(call, choice, stream->GetHandle());
    if (choice.lease) return Record(call, pattern, choice, stream->GetHandle());
    const Stopwatch stopwatch;
    ORT_RETURN_IF_ERROR(call.run_ordinarily());
    const std::lock_guard<std::mutex> lock(mutex_);
    Earn(kShareOfTime * stopwatch.Seconds());
    return Status::OK();
  }

 private:
  // With a graph it is a replay, with only a lease a recording, and otherwise an ordinary run.
  struct Choice {
    std::shared_ptr<Entry> entry;
    std::unique_lock<std::timed_mutex> lease;
    size_t lane = 0;
    std::shared_ptr<Graph> graph;
    std::vector<const void*> fixed;
  };

  // Gives the obstacle if the session can never replay.
  std::string Prepare(const std::vector<std::shared_ptr<CustomRegistry>>& custom) {
    const IExecutionProvider* cuda = state_.GetExecutionProviders().Get(kCudaExecutionProvider);
    const GraphViewer& graph = state_.GetGraphViewer();
    const auto on_cuda = [](const Node& node) { return node.GetExecutionProviderType() == kCudaExecutionProvider; };
    const Mode mode = cuda ? ModeOf(*cuda) : kAuto;
    if (mode == kOff) return "replay is turned off";
    if (std::none_of(graph.Nodes().begin(), graph.Nodes().end(), on_cuda)) return "no node runs on CUDA";
    const OrtDevice device = cuda->GetOrtDeviceByMemType(OrtMemTypeDefault);
    for (const auto& provider : state_.GetExecutionProviders()) {
      if (provider->IsGraphCaptureEnabled()) return "the caller has asked for ONNX Runtime's own graphs";
      has_callers_stream_ |= provider->GetProviderOptions()["has_user_compute_stream"] == "1";
    }
    if (AsksForCudnnAttention(*cuda)) return "the kernels of cuDNN's attention last only as long as their thread";
    for (const OrtDevice& place : {device, cuda->GetOrtDeviceByMemType(OrtMemTypeCPUOutput)}) {
      const AllocatorPtr allocator = state_.GetAllocator(place);
      if (!allocator || allocator->Info().alloc_type != OrtArenaAllocator) return "the caller has its own allocator";
    }
    for (const NodeArg* output : graph.GetOutputs()) {
      if (!graph.GetProducerNode(output->Name())) return "no node computes the output " + output->Name();
    }
    roles_.emplace(state_);
    Obstacles::Names varying;
    for (const NodeArg* input : graph.GetInputsIncludingInitializers()) {
      if (roles_->Of(input) == Role::kOnGpu || roles_->Of(input) == Role::kMask) varying.insert(input->Name());
    }
    if (std::string found = Obstacles(custom).Find(state_, varying); !found.empty()) return found;

    const Gpu& gpu = *static_cast<const Gpu*>(cuda->GetExecutionHandle());
    if (!gpu.RecordsUnseen() && mode == kAuto) return "with this driver, a recording could make other threads fail";
    setting_.emplace(Setting{state_, gpu, device, mode == kMapped || (mode != kCopied && gpu.IsIntegrated())});
    lanes_ = &LanesOf(device.Id());
    return {};
  }

  // Null if this run asks for something that a replay does not do.
  const Stream* StreamFor(const Call& call) {
    if (call.options.terminate || state_.Profiler().IsEnabled() || !call.streams.p_) return nullptr;
    for (const auto& [key, value] : call.options.config_options.configurations) {
      if ((key == kOrtRunOptionsConfigDisableSynchronizeExecutionProviders && value != "0") ||
          (key == kOrtRunOptionsConfigCudaGraphAnnotation && value == "-1") ||
          (key == kOrtRunOptionsConfigEnableMemoryArenaShrinkage && !value.empty())) {
        return nullptr;
      }
    }
    const Stream* stream = nullptr;
    for (size_t i = 0; !stream && i < call.streams.p_->NumStreams(); ++i) stream = call.streams.p_->GetStream(i);
    if (!stream || !has_callers_stream_ || !setting_->gpu.IsTheCallers(stream->GetHandle())) return stream;
    Note("the caller records its stream itself, or has made it in a green context");
    return nullptr;
  }

  Choice Choose(const Pattern& pattern) {
    std::unique_lock<std::mutex> lock(mutex_);
    Choice choice;
    choice.entry = Meet(pattern);
    Entry& entry = *choice.entry;
    in_vain_ = entry.failures >= kMostFailures && !entry.HasGraph() ? in_vain_ + 1 : 0;
    const auto take = [&](size_t lane) {
      choice.lane = lane;
      return bool(choice.lease = {(*lanes_)[lane].mutex, std::try_to_lock});
    };
    const auto finds_graph = [&] {
      std::shared_ptr<Graph>& graph = entry.graphs[choice.lane];
      if (graph && graph->IsStale()) graph = nullptr;
      if (!graph) choice.lease = {};
      return bool(choice.graph = graph);
    };
    if (std::exchange(entry.is_new, false)) return choice;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      if (entry.graphs[lane] && take(lane) && finds_graph()) return choice;
    }
    if (entry.failures < kMostFailures && credit_ >= (entry.HasGraph() ? kCreditForAnotherLane : 0)) {
      choice.fixed = entry.fixed;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        if (!entry.graphs[lane] && take(lane)) return choice;
      }
    }
    if (!entry.HasGraph()) return choice;
    for (choice.lane = 0; !entry.graphs[choice.lane];) ++choice.lane;
    lock.unlock();
    choice.lease = {(*lanes_)[choice.lane].mutex, kPatience};
    lock.lock();
    if (choice.lease) {
      finds_graph();
    } else {
      // Time that is lost in this way soon pays for another lane.
      Earn(std::chrono::duration<double>(kPatience).count());
    }
    return choice;
  }

  std::shared_ptr<Entry> Meet(const Pattern& pattern) {
    if (entries_.size() >= kMostPatterns && !entries_.count(pattern.key)) {
      for (auto each = entries_.begin(); each != entries_.end();) {
        each = each->second->HasGraph() ? std::next(each) : entries_.erase(each);
      }
    }
    std::shared_ptr<Entry>& entry = entries_[pattern.key];
    if (entry == nullptr) (entry = std::make_shared<Entry>())->fixed = pattern.addresses;
    entry->last_met = runs_;
    for (size_t i = 0; i < entry->fixed.size(); ++i) {
      if (entry->fixed[i] == nullptr || entry->fixed[i] == pattern.addresses[i]) continue;
      entry->fixed[i] = nullptr;
      entry->graphs = {};
      entry->replays = 0;
      entry->replay_seconds = INFINITY;
    }
    return entry;
  }

  Status Replay(const Call& call, Choice& choice, StreamHandle stream) {
    Entry& entry = *choice.entry;
    const Stopwatch stopwatch;
    // Even after a failure, the lane must be idle when it is handed on.
    bool idle = false;
    const auto wait = gsl::finally([&] { ORT_IGNORE_RETURN_VALUE(idle || setting_->gpu.Wait(stream).IsOK()); });
    if (const Status started = choice.graph->Start(call, stream); !started.IsOK()) {
      GiveUp(entry, started.ErrorMessage());
      return call.run_ordinarily();
    }
    ++replayed_;
    ORT_RETURN_IF_ERROR(choice.graph->Finish(call, stream));
    idle = true;
    const double seconds = stopwatch.Seconds();
    std::unique_lock<std::mutex> lock(mutex_);
    entry.replay_seconds = std::min(entry.replay_seconds, seconds);
    Earn(kShareOfTime * seconds + kShareOfGain * std::max(0.0, entry.ordinary_seconds - entry.replay_seconds));
    const bool is_judged = entry.replays < kTimedReplays && ++entry.replays == kTimedReplays;
    const double handicap = is_judged && choice.graph->CopiesOnGpu() ? kOverlapSeconds : 0;
    const bool is_slower = is_judged && entry.replay_seconds + handicap > 1.02 * entry.ordinary_seconds;
    lock.unlock();
    if (is_slower) GiveUp(entry, "a replay is slower than an ordinary run");
    return Status::OK();
  }

  Status Record(const Call& call, const Pattern& pattern, Choice& choice, StreamHandle stream) {
    const Stopwatch stopwatch;
    Lane& lane = (*lanes_)[choice.lane];
    const size_t generation = lane.generation;
    const auto graph = std::make_shared<Graph>(*setting_, lane);
    Trial trial(*setting_, call, pattern, stream);
    const Status status = trial.Run(*graph, choice.fixed);
    const bool is_first = recordings_++ == 0;
    // The scratch memory of the ordinary runs is likely to stay unused from here on.
    if (is_first && trial.objection.empty()) memory::TrimScratch(state_);
    Note(trial.objection);

    const std::lock_guard<std::mutex> lock(mutex_);
    Entry& entry = *choice.entry;
    // To start CUDA's libraries or to enlarge a lane is rare, and says nothing of the cost of the next recording.
    const bool is_rare = is_first || (trial.objection.empty() && lane.generation != generation);
    if (!is_rare) Earn(std::min(0.0, trial.ordinary_seconds - stopwatch.Seconds()));
    if (status.IsOK()) entry.ordinary_seconds = std::min(entry.ordinary_seconds, trial.ordinary_seconds);
    if (!trial.objection.empty()) {
      ++entry.failures;
    } else if (entry.fixed == choice.fixed && entry.failures < kMostFailures) {
      entry.graphs[choice.lane] = graph;
      DropOldest();
    }
    return status;
  }

  void DropOldest() {
    size_t count = 0;
    Entry* oldest = nullptr;
    for (const auto& [key, entry] : entries_) {
      if (!entry->HasGraph()) continue;
      ++count;
      if (oldest == nullptr || entry->last_met < oldest->last_met) oldest = entry.get();
    }
    if (count > kMostWithGraphs) oldest->graphs = {};
  }

  void Earn(double seconds) { credit_ = std::min(kMostCredit, credit_ + seconds); }

  void GiveUp(Entry& entry, const std::string& why) {
    Note(why);
    const std::lock_guard<std::mutex> lock(mutex_);
    entry.graphs = {};
    entry.failures = kMostFailures;
  }

  void Note(const std::string& obstacle) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (obstacle.empty()) {
      LOGS(state_.Logger(), INFO) << "These shapes now replay as a CUDA graph.";
    } else if (obstacle != obstacle_) {
      LOGS(state_.Logger(), INFO) << "There is no CUDA graph, because " << obstacle << ".";
    }
    obstacle_ = obstacle;
  }

  const SessionState& state_;
  std::optional<Roles> roles_;
  std::optional<Setting> setting_;  // Empty if the session never replays.
  std::array<Lane, kLanes>* lanes_ = nullptr;
  bool has_callers_stream_ = false;
  std::atomic<size_t> runs_{0}, replayed_{0}, recordings_{0}, in_vain_{0};

  mutable std::mutex mutex_;  // For all that follows, and for the entries themselves.
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
  double credit_ = 0;  // In seconds.
  std::string obstacle_;
};

}  // namespace

std::shared_ptr<Replayer> Replayer::For(const SessionState& state,
                                        const std::vector<std::shared_ptr<CustomRegistry>>& custom) {
  return std::make_shared<SessionReplayer>(state, custom);
}

}  // namespace onnxruntime::replay
