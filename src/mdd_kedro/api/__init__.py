"""All that a user imports. ``mdd_kedro`` itself offers the same names."""

from mdd_kedro.api.result import Result as Result
from mdd_kedro.api.study import cross_validate as cross_validate
from mdd_kedro.api.transformer import Harmonizer as Harmonizer
from mdd_kedro.bundle import Bundle as Bundle
from mdd_kedro.errors import LeakageError as LeakageError
from mdd_kedro.errors import StudyError as StudyError
from mdd_kedro.modalities.modality import Modality as Modality
from mdd_kedro.modalities.modality import Representation as Representation
from mdd_kedro.modalities.preprocessing import fit_features as fit_features
from mdd_kedro.modalities.reading import FileModality as FileModality
from mdd_kedro.validation.model import FittedModel as FittedModel
from mdd_kedro.validation.model import Model as Model
