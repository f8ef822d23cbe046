/** `%agent export`, from the File menu. */

import { Dialog, InputDialog, showDialog } from '@jupyterlab/apputils';
import { NotebookPanel } from '@jupyterlab/notebook';
import { OutputArea, OutputAreaModel } from '@jupyterlab/outputarea';

import { loadMagic } from './load';
import { runCommand } from './page';

const TITLE = 'Export Agent Runs';

export async function exportRuns(panel: NotebookPanel): Promise<void> {
  const { value: path } = await InputDialog.getText({
    title: TITLE,
    label: 'A notebook (.ipynb), one with its input files (.zip), a script (.py) or Quarto (.qmd)',
    text: `${panel.title.label.replace(/\.ipynb$/, '')}-export.ipynb`,
    okLabel: 'Export'
  });
  if (!path?.trim()) {
    return;
  }
  const report = new OutputArea({
    model: new OutputAreaModel({ trusted: true }),
    rendermime: panel.content.rendermime
  });
  report.addClass('ctx-export');
  await panel.context.save();
  await loadMagic(panel);
  report.future = runCommand(panel, `export ${path.trim()}`);
  await showDialog({ title: TITLE, body: report, buttons: [Dialog.okButton({ label: 'Close' })] });
}
