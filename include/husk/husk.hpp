/* Husk for C++11 and later: handles that free themselves, options by reference, operators on tensors, and
 * failures as exceptions. Handles and tensors convert to the C pointers, so every C function takes them too.
 */
#ifndef HUSK_HPP
#define HUSK_HPP

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "husk.h"

namespace husk {

/* --- Failures ------------------------------------------------------------------------------------------ */

class error : public std::runtime_error {
  public:
    error(husk_status status, const std::string &cause) : std::runtime_error(cause), status_(status) {
    }
    husk_status status() const noexcept {
        return status_;
    }

  private:
    husk_status status_;
};

/* These throw if a C function has failed. HUSK_STOPPED counts as a failure. */
inline void check(husk_status status) {
    if (status != HUSK_OK) throw error(status, husk_last_error());
}

template <typename T> T *check(T *result) {
    if (!result && husk_last_status() == HUSK_OK) throw error(HUSK_ERR_ARGUMENT, "a handle is null");
    if (!result) throw error(husk_last_status(), husk_last_error());
    return result;
}

/* --- Handles ------------------------------------------------------------------------------------------- */

namespace detail {
struct deleter {
    void operator()(husk_average *owned) const {
        husk_average_free(owned);
    }
    void operator()(husk_classifier *owned) const {
        husk_classifier_free(owned);
    }
    void operator()(husk_dataset *owned) const {
        husk_dataset_free(owned);
    }
    void operator()(husk_detector *owned) const {
        husk_detector_free(owned);
    }
    void operator()(husk_device *owned) const {
        husk_device_free(owned);
    }
    void operator()(husk_evaluation *owned) const {
        husk_evaluation_free(owned);
    }
    void operator()(husk_gguf *owned) const {
        husk_gguf_free(owned);
    }
    void operator()(husk_graph *owned) const {
        husk_graph_free(owned);
    }
    void operator()(husk_image *owned) const {
        husk_image_free(owned);
    }
    void operator()(husk_logger *owned) const {
        husk_logger_close(owned);
    }
    void operator()(husk_predictor *owned) const {
        husk_predictor_free(owned);
    }
    void operator()(husk_segmenter *owned) const {
        husk_segmenter_free(owned);
    }
    void operator()(husk_sound *owned) const {
        husk_sound_free(owned);
    }
    void operator()(husk_trainer *owned) const {
        husk_trainer_free(owned);
    }
};
} // namespace detail

/* Takes over what a C function has returned for freeing, or throws if that is null. */
template <typename T> class handle : public std::unique_ptr<T, detail::deleter> {
  public:
    handle() = default;
    explicit handle(T *owned) : std::unique_ptr<T, detail::deleter>(check(owned)) {
    }
    operator T *() const noexcept {
        return this->get();
    }
};

using average = handle<husk_average>;
using classifier = handle<husk_classifier>;
using dataset = handle<husk_dataset>;
using detector = handle<husk_detector>;
using device = handle<husk_device>;
using evaluation = handle<husk_evaluation>;
using gguf = handle<husk_gguf>;
using graph = handle<husk_graph>;
using image = handle<husk_image>;
using logger = handle<husk_logger>;
using predictor = handle<husk_predictor>;
using segmenter = handle<husk_segmenter>;
using sound = handle<husk_sound>;
using trainer = handle<husk_trainer>;

/* --- Tensors ------------------------------------------------------------------------------------------- */

/* A tensor belongs to its graph, so this is only a pointer that is never null. */
class tensor {
  public:
    tensor(husk_tensor *node) : node_(check(node)) {
    }
    operator husk_tensor *() const noexcept {
        return node_;
    }
    explicit operator bool() const = delete; /* `if (x > 0)` would test the pointer */

    husk_dtype dtype() const noexcept {
        return husk_tensor_dtype(node_);
    }
    husk_shape shape() const noexcept {
        return husk_tensor_shape(node_);
    }

    /* T must be the tensor's type: float, int32_t, int64_t, int8_t, uint8_t (also for bool), or uint16_t for
     * the bits of f16 and bf16. */
    template <typename T> std::vector<T> read() const {
        check_type<T>();
        husk_shape now;
        check(husk_resolve_shape(node_, &now));
        std::vector<T> values(static_cast<size_t>(husk_shape_count(now)));
        check(husk_read(node_, values.data(), values.size() * sizeof(T)));
        return values;
    }

    template <typename T> void write(const std::vector<T> &values) const {
        check_type<T>();
        check(husk_write(node_, values.data(), values.size() * sizeof(T)));
    }

  private:
    template <typename T> void check_type() const {
        static_assert(std::is_arithmetic<T>::value && !std::is_same<T, bool>::value, "T must be a number");
        bool is_unsigned = dtype() == HUSK_U8 || dtype() == HUSK_BOOL || husk_dtype_size(dtype()) == 2;
        if (sizeof(T) != husk_dtype_size(dtype()) ||
            std::is_floating_point<T>::value != (dtype() == HUSK_F32) ||
            std::is_unsigned<T>::value != is_unsigned)
            throw error(HUSK_ERR_ARGUMENT,
                        std::string("the vector is not of the tensor's type, ") + husk_dtype_name(dtype()));
    }

    husk_tensor *node_;
};

namespace detail {
template <typename T> using if_number = typename std::enable_if<std::is_arithmetic<T>::value, tensor>::type;
template <typename T> tensor scalar(tensor like, T value) {
    return husk_scalar(like, static_cast<double>(value));
}
} // namespace detail

/* One operand must be a husk::tensor. Every mix has an exact match, or C++ would take x + 1 for arithmetic on
 * the pointer. Comparisons give tensors of bool. */
#define HUSK_OPERATOR(sign, op)                                                                              \
    inline tensor operator sign(tensor a, tensor b) {                                                        \
        return op(a, b);                                                                                     \
    }                                                                                                        \
    inline tensor operator sign(tensor a, husk_tensor *b) {                                                  \
        return op(a, b);                                                                                     \
    }                                                                                                        \
    inline tensor operator sign(husk_tensor *a, tensor b) {                                                  \
        return op(a, b);                                                                                     \
    }                                                                                                        \
    template <typename T> detail::if_number<T> operator sign(tensor a, T b) {                                \
        return op(a, detail::scalar(a, b));                                                                  \
    }                                                                                                        \
    template <typename T> detail::if_number<T> operator sign(T a, tensor b) {                                \
        return op(detail::scalar(b, a), b);                                                                  \
    }

HUSK_OPERATOR(+, husk_add)
HUSK_OPERATOR(-, husk_sub)
HUSK_OPERATOR(*, husk_mul)
HUSK_OPERATOR(/, husk_div)
HUSK_OPERATOR(<, husk_lt)
HUSK_OPERATOR(<=, husk_le)
HUSK_OPERATOR(>, husk_gt)
HUSK_OPERATOR(>=, husk_ge)
HUSK_OPERATOR(==, husk_eq)
HUSK_OPERATOR(!=, husk_ne)
#undef HUSK_OPERATOR

inline tensor operator-(tensor x) {
    return husk_neg(x);
}

/* --- The functions that take options ------------------------------------------------------------------- */

namespace detail {
/* A pointer to a constant struct whose fields are public becomes a reference. */
template <typename T, typename = void> struct parameter {
    using type = T;
    static T pass(T value) {
        return value;
    }
};

template <typename T>
struct parameter<const T *, typename std::enable_if<std::is_class<T>::value && sizeof(T) != 0>::type> {
    using type = const T &;
    static const T *pass(const T &value) {
        return &value;
    }
};

inline void adopt(husk_status status) {
    check(status);
}
inline tensor adopt(husk_tensor *result) {
    return result;
}
template <typename T> handle<T> adopt(T *result) {
    return handle<T>(result);
}

template <typename Result, typename... Parameters> struct function {
    Result (*call)(Parameters...);
    decltype(adopt(std::declval<Result>()))
    operator()(typename parameter<Parameters>::type... arguments) const {
        return adopt(call(parameter<Parameters>::pass(arguments)...));
    }
};

template <typename... Parameters> struct function<void, Parameters...> {
    void (*call)(Parameters...);
    void operator()(typename parameter<Parameters>::type... arguments) const {
        call(parameter<Parameters>::pass(arguments)...);
    }
};

template <typename Result, typename... Parameters>
constexpr function<Result, Parameters...> wrap(Result (*call)(Parameters...)) {
    return {call};
}
} // namespace detail

/* husk::dense(x, {.units = 10}) is husk_dense(x, &options), and {} asks for the defaults. A status becomes an
 * exception, and a pointer a tensor or a handle. */
#define HUSK_WRAP(name) constexpr auto name = detail::wrap(husk_##name)
HUSK_WRAP(attend);
HUSK_WRAP(attention);
HUSK_WRAP(average_new);
HUSK_WRAP(avg_pool1d);
HUSK_WRAP(avg_pool2d);
HUSK_WRAP(avg_pool3d);
HUSK_WRAP(batch_norm);
HUSK_WRAP(batch_normalize);
HUSK_WRAP(bce);
HUSK_WRAP(bce_with_logits);
HUSK_WRAP(classifier_load);
HUSK_WRAP(classifier_new);
HUSK_WRAP(col2im);
HUSK_WRAP(conv);
HUSK_WRAP(conv1d);
HUSK_WRAP(conv2d);
HUSK_WRAP(conv3d);
HUSK_WRAP(conv_transpose);
HUSK_WRAP(conv_transpose1d);
HUSK_WRAP(conv_transpose2d);
HUSK_WRAP(conv_transpose3d);
HUSK_WRAP(copy_subgraph);
HUSK_WRAP(copy_weights);
HUSK_WRAP(cross_entropy);
HUSK_WRAP(dataset_get_info);
HUSK_WRAP(dataset_new);
HUSK_WRAP(dataset_open);
HUSK_WRAP(dense);
HUSK_WRAP(detector_load);
HUSK_WRAP(detector_new);
HUSK_WRAP(device_describe);
HUSK_WRAP(device_get_info);
HUSK_WRAP(device_open);
HUSK_WRAP(embedding);
HUSK_WRAP(evaluate);
HUSK_WRAP(experts);
HUSK_WRAP(fit);
HUSK_WRAP(get_kernel_stats);
HUSK_WRAP(get_preprocess);
HUSK_WRAP(gradcheck);
HUSK_WRAP(graph_new);
HUSK_WRAP(group_norm);
HUSK_WRAP(group_normalize);
HUSK_WRAP(gru);
HUSK_WRAP(huber_loss);
HUSK_WRAP(im2col);
HUSK_WRAP(image_preprocess);
HUSK_WRAP(instance_norm);
HUSK_WRAP(instance_normalize);
HUSK_WRAP(kernel_op_register);
HUSK_WRAP(l1_loss);
HUSK_WRAP(launch);
HUSK_WRAP(layer_norm);
HUSK_WRAP(layer_normalize);
HUSK_WRAP(load);
HUSK_WRAP(load_memory);
HUSK_WRAP(load_weights);
HUSK_WRAP(log_mel);
HUSK_WRAP(logger_open);
HUSK_WRAP(lrn);
HUSK_WRAP(lstm);
HUSK_WRAP(map_register);
HUSK_WRAP(max_pool1d);
HUSK_WRAP(max_pool2d);
HUSK_WRAP(max_pool3d);
HUSK_WRAP(max_pool_indices);
HUSK_WRAP(mse_loss);
HUSK_WRAP(network_describe);
HUSK_WRAP(non_max_suppression);
HUSK_WRAP(op_register);
HUSK_WRAP(pad);
HUSK_WRAP(predictor_load);
HUSK_WRAP(predictor_new);
HUSK_WRAP(prelu);
HUSK_WRAP(prepare);
HUSK_WRAP(quantize_int8);
HUSK_WRAP(quantize_model);
HUSK_WRAP(quantized_conv);
HUSK_WRAP(resize);
HUSK_WRAP(rms_norm);
HUSK_WRAP(rms_normalize);
HUSK_WRAP(rnn);
HUSK_WRAP(save);
HUSK_WRAP(save_memory);
HUSK_WRAP(segmenter_load);
HUSK_WRAP(segmenter_new);
HUSK_WRAP(set_build_opts);
HUSK_WRAP(set_preprocess);
HUSK_WRAP(speedrun_recipe);
HUSK_WRAP(stochastic_pool2d);
HUSK_WRAP(trainer_new);
HUSK_WRAP(volume_conv);
HUSK_WRAP(volume_conv_transpose);
HUSK_WRAP(write_report);
#undef HUSK_WRAP

} // namespace husk

#endif
