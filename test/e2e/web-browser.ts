import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import * as assert from 'uvu/assert';
import { onPath } from '../../dev/programs.ts';
import { eventually } from '../suite.ts';

export const DESKTOP = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

/** Chromium needs too many libraries to be unpacked into a cache, so only root can install it. */
export function chromiumPath() {
  if (!onPath('chromium') && process.getuid?.() === 0 && onPath('apt-get')) {
    const options = { stdio: ['ignore', 2, 2], env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } };
    spawnSync('apt-get', ['update', '-qq'], options);
    spawnSync('apt-get', ['install', '-qq', '-y', '--no-install-recommends', 'chromium', 'fonts-dejavu-core'], options);
  }
  return onPath('chromium');
}

export const launch = (executablePath) =>
  chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });

/** A person at the page, in a browser profile of their own. */
export class Visitor {
  /** Whatever no page of ours may do. */
  offences = [];

  async arrive(browser, address, options) {
    this.context = await browser.newContext({
      ...DESKTOP,
      locale: 'en-GB',
      permissions: ['clipboard-read', 'clipboard-write'],
      ...options,
    });
    this.context.setDefaultTimeout(30_000);
    const { origin } = new URL(address);
    this.context.on('request', (request) => {
      if (new URL(request.url()).origin !== origin) this.offences.push(`a request for ${request.url()}`);
    });
    await this.context.exposeFunction('offend', (offence) => this.offences.push(offence));
    await this.context.addInitScript(
      "addEventListener('securitypolicyviolation', (event) => offend(`a violation of ${event.violatedDirective}`))",
    );
    this.page = await this.context.newPage();
    this.page.on('pageerror', (error) => this.offences.push(error.stack));
    this.page.on('dialog', (dialog) => {
      if (dialog.type() !== 'beforeunload') this.offences.push(`a script opened ${dialog.type()}`);
      void dialog.accept();
    });
    await this.page.goto(address);
    this.pane = this.region('Secret');
    this.paths = this.page.getByRole('list', { name: 'Paths' }).getByRole('link');
    return this;
  }

  async leave() {
    await this.context.close();
    assert.equal(this.offences, []);
  }

  region = (name) => this.page.getByRole('region', { name, exact: true });
  button = (name, within = this.page) => within.getByRole('button', { name, exact: true });
  field = (name, within = this.page) => within.getByLabel(name, { exact: true }).and(this.page.locator(':read-write'));
  row = (key) => this.page.getByRole('group', { name: key, exact: true });
  press = (name, within) => this.button(name, within).click();
  answer = (name) => this.press(name, this.page.getByRole('dialog'));
  sees = (text, within = this.page) => within.getByText(text).first().waitFor();
  alerted = (text, within = this.page) => within.getByRole('alert').filter({ hasText: text }).first().waitFor();
  told = (text) => this.sees(text, this.page.getByRole('status'));
  focusIsOn = (locator) => locator.and(this.page.locator(':focus')).waitFor();
  search = (text) => this.page.getByRole('searchbox').fill(text);
  lists = (paths) =>
    eventually.passes(async () => assert.equal(await this.paths.locator('> :first-child').allTextContents(), paths));

  async signIn(token) {
    await this.field('ServiceAccount token').fill(token);
    await this.press('Sign in');
  }

  async open(path) {
    await this.paths
      .filter({ has: this.page.getByText(path, { exact: true }) })
      .first()
      .click();
    await this.button('Edit').waitFor();
  }

  async edit(path) {
    await this.open(path);
    await this.press('Edit');
  }

  async retype(key, text) {
    await this.press('Show and edit', this.row(key));
    await this.field('Value', this.row(key)).fill(text);
  }

  async draft(path, key, value) {
    await this.press('New secret');
    await this.field('Path').fill(path);
    await this.field('Key').fill(key);
    await this.field('Value').fill(value);
  }

  async pickFile(row, name, buffer) {
    const [chooser] = await Promise.all([this.page.waitForEvent('filechooser'), this.press('From file', row)]);
    await chooser.setFiles({ name, mimeType: 'application/octet-stream', buffer });
  }

  async tabTo(locator) {
    await locator.waitFor();
    for (let presses = 0; presses < 60; presses++) {
      if (await locator.evaluate((element) => element === document.activeElement)) return;
      await this.page.keyboard.press('Tab');
    }
    assert.unreachable(`Tab does not reach ${locator}`);
  }

  /** The markup, and what is in the fields. */
  everything = () =>
    this.page.evaluate(
      () =>
        document.documentElement.outerHTML +
        [...document.querySelectorAll('input, textarea')].map(({ value }) => value).join(),
    );

  /** SCREENSHOTS=folder keeps a picture at each call. */
  async pose(name) {
    if (process.env.SCREENSHOTS) await this.page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  }
}
