"""The folder that a run's settings name."""

from trainers.config.run import RunConfig
from trainers.runs.folder import RunFolder
from trainers.utils.addresses import Address


def run_folder(config: RunConfig) -> RunFolder:
    """For settings that come from `with_output_dir`. A resume takes up an overwriting run that has not finished."""
    folder = _named_folder(config)
    return folder.replacement() if config.resumes and folder.replacement().holds_run() else folder


def _named_folder(config: RunConfig) -> RunFolder:
    assert config.output_dir is not None
    if config.train_url is None:
        return RunFolder(config.output_dir).at_home()
    # A local run needs none of the cloud's code.
    from trainers.runs.mirror import MirroredFolder
    from trainers.storage.remote import open_store

    return MirroredFolder(config.output_dir, Address.parse(config.train_url), open_store()).at_home()
