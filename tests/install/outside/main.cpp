#include <iostream>

#include <fusegrad/fusegrad.hpp>
#include <fusegrad/mqtt.hpp>
#include <fusegrad/shares.hpp>

int main() {
  fusegrad::MqttCommunicator::check_id("robot");
  const fusegrad::Io parties(2);
  const std::vector<double> three{3};
  std::cout << fusegrad::Runtime().gradients<double>(fusegrad::Cost("quadratic"), {1, three, three}).cost[0]
            << '\n'
            << fusegrad::Runtime::backends()[1].detail << '\n';
}
