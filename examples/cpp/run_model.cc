// Runs a model on zeros, and prints the start of its first output. `ort-jetson tune` prints its options.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

const char* const kUsage =
    "usage: run_model MODEL [--cpu | --tensorrt] [--option=KEY=VALUE ...] [--config=KEY=VALUE ...] [--runs=N]";

struct Arguments {
  bool cpu = false, tensorrt = false;
  std::map<std::string, std::string> options, config;  // The providers' and the session's.
  int runs = 1;
};

Arguments Parse(const std::vector<std::string>& words) {
  Arguments given;
  for (const std::string& word : words) {
    const size_t first = word.find('='), second = word.find('=', first + 1);
    const std::string flag = word.substr(0, first);
    if (word == "--cpu" || word == "--tensorrt") {
      (word == "--cpu" ? given.cpu : given.tensorrt) = true;
    } else if ((flag == "--option" || flag == "--config") && second != std::string::npos) {
      (flag == "--option" ? given.options : given.config)[word.substr(first + 1, second - first - 1)] =
          word.substr(second + 1);
    } else if (flag != "--runs" || (given.runs = std::atoi(word.c_str() + first + 1)) < 1) {
      throw std::invalid_argument("cannot read " + word);
    }
  }
  return given;
}

void AddProviders(const Arguments& given, Ort::SessionOptions& session) {
  const OrtApi& api = Ort::GetApi();
  std::vector<const char*> keys[2], values[2];  // CUDA's, and then TensorRT's.
  for (const auto& [key, value] : given.options) {
    const bool tensorrts = given.tensorrt && key.rfind("trt_", 0) == 0;
    for (const bool side : {false, true}) {
      if (side != tensorrts && key != "device_id") continue;
      keys[side].push_back(key.c_str());
      values[side].push_back(value.c_str());
    }
  }
  if (given.tensorrt) {
    OrtTensorRTProviderOptionsV2* tensorrt = nullptr;
    Ort::ThrowOnError(api.CreateTensorRTProviderOptions(&tensorrt));
    Ort::ThrowOnError(api.UpdateTensorRTProviderOptions(tensorrt, keys[1].data(), values[1].data(), keys[1].size()));
    session.AppendExecutionProvider_TensorRT_V2(*tensorrt);
    api.ReleaseTensorRTProviderOptions(tensorrt);
  }
  OrtCUDAProviderOptionsV2* cuda = nullptr;
  Ort::ThrowOnError(api.CreateCUDAProviderOptions(&cuda));
  Ort::ThrowOnError(api.UpdateCUDAProviderOptions(cuda, keys[0].data(), values[0].data(), keys[0].size()));
  session.AppendExecutionProvider_CUDA_V2(*cuda);
  api.ReleaseCUDAProviderOptions(cuda);
}

// The memory has room for elements of any type, and must outlive the tensor.
Ort::Value Zeros(const Ort::TypeInfo& input, std::vector<int64_t>& memory) {
  auto shape = input.GetTensorTypeAndShapeInfo().GetShape();
  // A size that the model leaves open is -1.
  std::replace(shape.begin(), shape.end(), int64_t{-1}, int64_t{1});
  size_t count = 1;
  for (const int64_t size : shape) count *= size;
  memory.resize(count);
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault), memory.data(),
                                  count * sizeof(int64_t), shape.data(), shape.size(),
                                  input.GetTensorTypeAndShapeInfo().GetElementType());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("name a model");
  const Arguments given = Parse({argv + 2, argv + argc});
  Ort::Env env;
  Ort::SessionOptions options;
  for (const auto& [key, value] : given.config) options.AddConfigEntry(key.c_str(), value.c_str());
  if (!given.cpu) AddProviders(given, options);
  Ort::Session session(env, argv[1], options);

  Ort::AllocatorWithDefaultOptions allocator;
  std::vector<std::vector<int64_t>> memory(session.GetInputCount());
  std::vector<Ort::AllocatedStringPtr> owned;
  std::vector<const char*> names;
  std::vector<Ort::Value> inputs, results;
  for (size_t i = 0; i < memory.size(); ++i) {
    names.push_back(owned.emplace_back(session.GetInputNameAllocated(i, allocator)).get());
    inputs.push_back(Zeros(session.GetInputTypeInfo(i), memory[i]));
  }
  const char* output = owned.emplace_back(session.GetOutputNameAllocated(0, allocator)).get();

  std::vector<double> times;
  for (int run = 0; run < given.runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    results = session.Run(Ort::RunOptions{}, names.data(), inputs.data(), inputs.size(), &output, 1);
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  const auto result = results[0].GetTensorTypeAndShapeInfo();
  if (result.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT && result.GetElementCount() > 0) {
    std::cout << output << "[0] = " << *results[0].GetTensorData<float>();
  } else {
    std::cout << output << " has " << result.GetElementCount() << " values";
  }
  std::cout << " on " << (given.cpu ? "the CPU" : "the GPU") << "\n";
  std::sort(times.begin(), times.end());
  if (given.runs > 1) std::cout << "median: " << times[times.size() / 2] << " ms\n";
} catch (const std::invalid_argument& error) {
  std::cerr << "error: " << error.what() << "\n" << kUsage << "\n";
  return 2;
} catch (const Ort::Exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
