"""The registry of pages and of their views."""

from wineclass.ui.pages.catalogues import FractionsView, RepresentativenessView, SelectionView
from wineclass.ui.pages.claims import ClaimsView, DetectionView
from wineclass.ui.pages.class_scores import ClassScoresView
from wineclass.ui.pages.compare import CompareView
from wineclass.ui.pages.data import DataView
from wineclass.ui.pages.derived_features import DerivedFeaturesView
from wineclass.ui.pages.kmeans import (
    ClusterCountView,
    IterationsView,
    KMeansRegionsView,
    KMeansView,
)
from wineclass.ui.pages.model_file import ModelFileView
from wineclass.ui.pages.neighbors import NeighborRegionsView, NeighborsView
from wineclass.ui.pages.network import NetworkRegionsView, NetworkView
from wineclass.ui.pages.spectra import ComponentsView, SpectraView
from wineclass.ui.pages.study import StudyView
from wineclass.ui.pages.suspects import SuspectsView
from wineclass.ui.pages.uncertainty import UncertaintyRegionsView, UncertaintyView
from wineclass.ui.pages.verdicts import VerdictsView
from wineclass.ui.pages.your_table import ColumnsView
from wineclass.ui.state import AppState
from wineclass.ui.view import View

PAGE_GROUPS = {
    "Your samples": ["Your table", "Data", "Compare", "New samples"],
    "Methods": ["Uncertainty", "Neighbors", "K-means", "Network", "Study"],
}
# A page with several views shows them as tabs, in this order.
VIEWS: list[type[View]] = [
    ColumnsView,
    DerivedFeaturesView,
    SuspectsView,
    DataView,
    SpectraView,
    ComponentsView,
    CompareView,
    ClassScoresView,
    VerdictsView,
    ClaimsView,
    DetectionView,
    FractionsView,
    SelectionView,
    RepresentativenessView,
    ModelFileView,
    UncertaintyView,
    UncertaintyRegionsView,
    NeighborsView,
    NeighborRegionsView,
    KMeansView,
    KMeansRegionsView,
    IterationsView,
    ClusterCountView,
    NetworkView,
    NetworkRegionsView,
    StudyView,
]
PAGES = {
    page: [view for view in VIEWS if view.page == page]
    for pages in PAGE_GROUPS.values()
    for page in pages
}


def get_default_view(state: AppState) -> type[View]:
    """Return the view that the current page shows until the user selects one."""
    views = PAGES[state.page]
    return next((view for view in views if view.is_default(state)), views[0])
