import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Fault } from '../../api/fault.ts';
import { pause, within } from '../../platform/schedule.ts';
import { confined, linkUsbNodes, type PcscdFolders } from './usb-nodes.ts';

/**
 * The Pod's own pcscd. Its /dev/bus/usb has just the claimed devices, so it leaves every other smart card, and every
 * other HSMDevice's tokens, alone.
 */
export class Pcscd {
  readonly #folders: PcscdFolders;
  readonly #flags: string[];
  #child: ChildProcess | undefined;
  #nodes = '';

  /** Nothing, where pcscd is not installed. */
  static find(folders: PcscdFolders): Pcscd | undefined {
    const help = spawnSync('pcscd', ['--help'], { encoding: 'utf8' });
    // A pcscd built with polkit refuses every client where there is no D-Bus.
    return help.error
      ? undefined
      : new Pcscd(folders, help.stdout.includes('--disable-polkit') ? ['--disable-polkit'] : []);
  }

  private constructor(folders: PcscdFolders, flags: string[]) {
    this.#folders = folders;
    this.#flags = ['--foreground', ...flags];
  }

  /** pcscd hears of hot-plugs only in the host's network namespace, so a change of devices needs a restart. */
  isCurrent(nodes: string[]): boolean {
    return this.#nodes === nodes.join() && (nodes.length === 0 || this.#running());
  }

  async restart(nodes: string[]): Promise<void> {
    await this.stop();
    this.#nodes = nodes.join();
    if (nodes.length === 0) return;
    linkUsbNodes(this.#folders, nodes);
    const { pcscdRun } = this.#folders;
    const socket = join(pcscdRun, 'pcscd.comm');
    for (const stale of [socket, join(pcscdRun, 'pcscd.pid')]) rmSync(stale, { force: true });
    const args = await confined(this.#folders, nodes, ['pcscd', ...this.#flags]);
    this.#child = spawn('unshare', args, { stdio: ['ignore', 'inherit', 'inherit'] }).on('error', () => undefined);
    for (let waited = 0; waited < 100 && this.#running() && !existsSync(socket); waited++) await pause(50);
    if (!this.#running()) {
      const needs = "it needs root's privileges, and unshare and mount from util-linux";
      throw new Fault('ModuleFailed', `pcscd stopped at once; ${needs}; see the log of the agent or plugin`);
    }
  }

  async stop(): Promise<void> {
    const child = this.#child;
    if (!child || !this.#running()) return;
    const ended = once(child, 'exit');
    child.kill('SIGTERM');
    await within<unknown>(3000, ended, () => child.kill('SIGKILL'));
    await within<unknown>(1000, ended, () => undefined);
  }

  #running(): boolean {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }
}
