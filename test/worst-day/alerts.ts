import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { freeAddress } from '../../dev/ports.ts';
import { exchange } from '../../platform/http/client.ts';
import { ALERTS } from '../config/alerts.ts';
import { eventually, scratch } from '../suite.ts';
import { prometheusPath } from '../tools.ts';

/** A real Prometheus, which evaluates the shipped alerts with no `for`, and with rates over 20 s. */
export class Alerts {
  #address;

  constructor(stack) {
    this.stack = stack;
  }

  async start() {
    const cwd = scratch();
    const scrape = {
      job_name: 'hooks',
      scrape_interval: '1s',
      static_configs: [{ targets: [this.stack.info.metrics] }],
    };
    writeFileSync(join(cwd, 'prometheus.json'), JSON.stringify({ scrape_configs: [scrape] }));
    this.#address = await freeAddress();
    const args = [
      '--config.file=prometheus.json',
      '--storage.tsdb.path=data',
      '--scrape.discovery-reload-interval=100ms',
      `--web.listen-address=${this.#address}`,
    ];
    this.stack.processes.start('prometheus', { command: prometheusPath(), args, cwd });
    await eventually(async () => (await this.#query('up == 1')).length > 0);
  }

  stop = () => this.stack.processes?.stop('prometheus');

  /** It resolves to the labels of each instance. */
  fires = (name) => this.#reaches(name, true);
  clears = (name) => this.#reaches(name, false);

  async #query(expression) {
    const { body } = await exchange(
      new URL(`http://${this.#address}/api/v1/query?query=${encodeURIComponent(expression)}`),
      {},
    );
    return JSON.parse(body).data.result;
  }

  async #reaches(name, firing) {
    if (!this.stack.processes.pidOf('prometheus')) await this.start();
    const expression = ALERTS.find(({ alert }) => alert === name).expr.replaceAll(/\[\d+m\]/g, '[20s]');
    return eventually(async () => {
      const result = await this.#query(expression);
      assert.is(result.length > 0, firing, `${name} ${firing ? 'does not fire' : 'still fires'}`);
      // Without a scrape, every other alert would look cleared.
      if (!firing) assert.is((await this.#query('up == 1')).length, 1);
      return result.map(({ metric }) => metric);
    }, this.stack.patienceMs);
  }
}
