// OpenCL C's vectors, with those of their operators and functions that the kernels use.

template <class T, int N> struct Components { T x, y, z, w; };
template <class T> struct Components<T, 2> { T x, y; };

#define EACH for (int i = 0; i < N; i++)

#define ARITHMETIC(op)                                       \
    friend Vector operator op(Vector a, Vector b) {          \
        EACH a[i] = a[i] op b[i];                            \
        return a;                                            \
    }                                                        \
    void operator op##=(Vector b) { *this = *this op b; }

// True is -1.
#define COMPARISON(op)                                       \
    friend Vector<int, N> operator op(Vector a, Vector b) {  \
        Vector<int, N> holds;                                \
        EACH holds[i] = a[i] op b[i] ? -1 : 0;               \
        return holds;                                        \
    }

#define FUNCTION(name)                                       \
    friend Vector name(Vector a) {                           \
        EACH a[i] = ::name(a[i]);                            \
        return a;                                            \
    }

// A scalar converts to a vector that has it in every component.
template <class T, int N> struct Vector : Components<T, N> {
    Vector() = default;
    Vector(T all) { EACH (*this)[i] = all; }
    Vector(T x, T y) : Components<T, N>{x, y} {}
    Vector(T x, T y, T z, T w) : Components<T, N>{x, y, z, w} {}
    template <class U> explicit Vector(Vector<U, N> other) { EACH (*this)[i] = other[i]; }

    T &operator[](int i) { return reinterpret_cast<T *>(this)[i]; }
    Vector operator-() const { return T(-1) * *this; }

    ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/) ARITHMETIC(%)
    ARITHMETIC(&) ARITHMETIC(|) ARITHMETIC(<<) ARITHMETIC(>>)
    COMPARISON(<) COMPARISON(>) COMPARISON(>=)
    FUNCTION(fabs) FUNCTION(rint) FUNCTION(round)

    friend Vector select(Vector otherwise, Vector then, Vector<int, N> holds) {
        EACH then[i] = holds[i] ? then[i] : otherwise[i];
        return then;
    }

    friend Vector min(Vector a, Vector b) { return select(a, b, b < a); }

    friend bool all(Vector holds) {
        EACH if (!holds[i]) return false;
        return true;
    }
};

// Component by component, so that `at` needs only the alignment of one.
template <int N, class T> Vector<T, N> load(size_t index, const T *at) {
    Vector<T, N> loaded;
    EACH loaded[i] = at[index * N + i];
    return loaded;
}

template <int N, class T> void store(Vector<T, N> stored, size_t index, T *at) {
    EACH at[index * N + i] = stored[i];
}

#define vload2 load<2>
#define vload4 load<4>
#define vstore2 store<2>
#define vstore4 store<4>

// CUDA has structures of these names, without any operators.
#define char4 Vector<signed char, 4>
#define uchar2 Vector<unsigned char, 2>
#define uchar4 Vector<unsigned char, 4>
#define int4 Vector<int, 4>
#define uint2 Vector<unsigned, 2>
#define uint4 Vector<unsigned, 4>
#define float2 Vector<float, 2>
#define float4 Vector<float, 4>

#define make_char4 char4
#define make_uint2 uint2
#define make_uint4 uint4
#define make_float2 float2
#define make_float4 float4
#define convert_uchar4 uchar4
#define convert_int4 int4
#define convert_uint4 uint4
#define convert_float4 float4
#define convert_char4 char4

// Attention only scales one of these and stores it.
struct float8 {
    float4 low, high;
    float8(float4 low, float4 high) : low(low), high(high) {}
    float8 operator/(float divisor) const { return {low / divisor, high / divisor}; }
};

void vstore8(float8 stored, size_t index, float *at) {
    vstore4(stored.low, 2 * index, at);
    vstore4(stored.high, 2 * index + 1, at);
}

#define make_float8 float8
