#pragma once

#include <array>

namespace fusegrad::test {

/// Between them they use every operation, and the derivative of each.
inline constexpr std::array kSources{
    "0.5*dot(e, solve(S + T, e)) + 0.5*logdet(S + T)",
    "softplus(m[0] + 2*sqrt(S[0,0]) - 1) + 0.1*kl*nll",
    "sin(atan2(m[1], m[0])) * exp(-trace(T*S)) + tanh(max(e[0], 2*e[1])) + cos(min(m[0], t[1]))",
    "abs(m[0])^m[1] + log(S[1,1])/m[1]^3 + (2 + m[0]^2)^-1.5",
    "e'*inv(S)*T*e + trace(inv(S)*inv(S)) + (m[0]*S)[0,1]",
    "logdet(S*T) + dot(m, solve(T*S + S, e)) + inv(S*T)[0,1] + solve(S, T)[1,0]",
    "dot(m*t' + m[1]*(S*T)', S*T) + trace((e*e')*S) + (m'*(S*T))[1] + dot(S*(m/m[0]), e)",
};

}  // namespace fusegrad::test
